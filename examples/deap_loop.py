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
    start = design("sparse", len(evaluator.classes), 30).T
    population, children = [], [creator.Code(start) for _ in range(size)]
    for _ in range(generations):
        for child in random.sample(children, size // 15):  # A new column costs a fit.
            column = child[place := random.randrange(len(child))].copy()
            column[random.randrange(len(column))] = random.choice((-1, 0, 1))
            child[place] = column
        matrices = [repair(np.transpose(child)) for child in children]
        for child, matrix, scored in zip(children, matrices, evaluator.many(matrices), strict=True):
            child[:], child.fitness.values = matrix.T, evaluator.objective(scored)
        best = tools.selBest(population + children, 1)
        population = best + tools.selTournament(children, size - 1, 2)
        children = [creator.Code(parent) for parent in population]
        for first, second in zip(children[::2], children[1::2], strict=True):
            tools.cxUniform(first, second, 0.2)
    return best[0]


if __name__ == "__main__":
    X, y = load_digits(return_X_y=True)
    best = evolve(Evaluator(X[:300], y[:300], "rbf", C=10, gamma=0.01), generations=10)
    print(f"objective {best.fitness.values[0]:.5f}\n{np.transpose(best)}")
