"""The rise in a routed code's error for each shuffled column, on check rows that it lacks."""

from dataclasses import replace

import numpy as np

from codesearch.block_search.block_design import BlockDesign
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.learners.trainer import TrainingSet
from codesearch.model.routed_model import RoutedModel
from codesearch.model.samples import Samples
from codesearch.model.shuffling import error_rises, rows_to_shuffle


def routed_rises(
    design: BlockDesign,
    model: RoutedModel,
    samples: Samples,
    rng: np.random.Generator,
    n_threads: int,
) -> Array | None:
    """The check rows of a few blocks, which are trained again without them."""
    training, code = design.training, model.routed
    roles, routing, count = training.roles, training.routing, rows_to_shuffle(model.preprocessor)
    places = rng.permutation(len(code.blocks))[code.seats[routing.subclasses, 0]]
    rows = np.flatnonzero(roles.is_check | roles.is_repeated)
    rows = rows[np.argsort(places[rows], kind="stable")[:count]]
    if not len(rows):
        return None
    homes = np.setdiff1d(code.seats[routing.subclasses[rows]], -1).tolist()
    with progress.step("Shuffling each feature"):
        planes = None if routing.linear is None else routing.linear.planes_without_check
        code = design.without(code, roles.is_check, planes, homes)
        unseeing = replace(model, routed=code)
        return error_rises(
            lambda X: unseeing.answers_of(X).predicted,
            TrainingSet(samples.data.X, roles.classes, roles.fold_weights, 0, model.preprocessor),
            samples.table,
            rows,
            rng,
            n_threads,
        )
