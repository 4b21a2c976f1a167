"""A genetic algorithm of DEAP's drives the search, and `Evaluator` scores its matrices."""

import random

import numpy as np
from deap import base, creator, tools
from sklearn.datasets import load_digits

from codesearch import Evaluator, design, repair

creator.create("Loss", base.Fitness, weights=(-1.0,))
creator.create("Code", list, fitness=creator.Loss)  # a list of columns


def evolve(evaluator, generations, size=60):
    random.seed(0)
    designs = [design("sparse", len(evaluator.classes), 30, random_state=n).T for n in range(4)]
    pools = [list(columns) for columns in zip(*designs, strict=True)]  # one for each place
    best, children = [], [creator.Code(map(random.choice, pools)) for _ in range(size)]
    for _ in range(generations):
        for child in children:
            pool = pools[place := random.randrange(len(child))]
            child[place] = column = random.choice(pool).copy()
            if random.random() < 0.1:  # A new column costs a fit, so most come from the pool.
                column[random.randrange(len(column))] = random.choice((-1, 0, 1))
                pool.append(column)
        matrices = [repair(np.transpose(child)) for child in children]
        for child, matrix, scored in zip(children, matrices, evaluator.many(matrices), strict=True):
            child[:], child.fitness.values = matrix.T, evaluator.objective(scored)
        best = tools.selBest(best + children, 1)
        children = list(map(creator.Code, best + tools.selTournament(children, size - 1, 2)))
        for first, second in zip(children[::2], children[1::2], strict=True):
            tools.cxUniform(first, second, 0.2)
    return np.transpose(best[0]), best[0].fitness.values


if __name__ == "__main__":
    print(evolve(Evaluator(*load_digits(return_X_y=True), "rbf", C=10, gamma=0.01), 5))
