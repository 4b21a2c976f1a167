"""One-vs-all linear columns on all rows, for sparse data.

A word that is rare in every block can still tell much over all rows, which no block would see.
"""

from dataclasses import dataclass

import numpy as np

from codesearch.block_search.fold_roles import FoldRoles
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.linear.linear_trainer import LinearSettings, LinearTrainer
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.routed.router import Shortlist

_SETTINGS = LinearSettings(C=1.0, has_bias=True, centred=False, tol=0.2, max_steps=None)


@dataclass(frozen=True)
class LinearColumns:
    """Margins run from 0 to 1, as the blocks' do."""

    planes: Array  # (features + 1) × classes, the last row being the intercepts
    planes_without_check: Array
    held_out: Array  # rows × the places of their shortlists, each by the fit without its fold

    @classmethod
    def of(cls, roles: FoldRoles, shortlist: Shortlist, n_threads: int) -> "LinearColumns":
        """With hinge loss."""
        n_classes, held_out = roles.n_classes, np.zeros(shortlist.classes.shape, np.float32)
        data = TrainingSet(roles.X, roles.classes, roles.weights, n_classes)
        trainer = LinearTrainer(data, Resources(screening=True), _SETTINGS)
        planes = np.empty((2, roles.X.shape[1] + 1, n_classes), np.float32)

        def train(own: int) -> None:
            signs = np.where(np.arange(n_classes) == own, 1, -1).astype(np.int8)
            fits, (rows, places) = (
                trainer.train(signs[None], roles.folds),
                np.nonzero(shortlist.classes == own),
            )
            held_out[rows, places] = (fits.held_out(roles.folds)[0, rows] + 1) / 2
            # The fit on all rows is followed by that without the first fold, if there is any.
            for table, ((weights, bias),) in zip(planes, fits.models * 2, strict=False):
                table[:, own] = np.r_[weights, bias + 1] / 2

        with progress.step("Training linear columns", n_classes) as step:
            for _ in thread_map(train, range(n_classes), n_threads):
                step.advance(1)
        return cls(planes[0], planes[1], held_out)
