"""The steps of a routed design: views, router, kernels and the first blocks."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core import progress
from codesearch.core.arrays import Array, Rows, row_chunks
from codesearch.core.threads import thread_map
from codesearch.learners.kernel.kernels import dense
from codesearch.model.routed.code import RoutedCode
from codesearch.model.routed.router import Planes
from codesearch.model.routed.similarity import Similarity
from codesearch.objectives.metrics import Metric
from codesearch.training.routed.blocks import BlockLayout, BlockTraining, JobRunner, TrainedBlock
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.kernels import choose_kernels
from codesearch.training.routed.linear_scores import LinearScores
from codesearch.training.routed.moves import merged_by_confusion
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.roles import FoldRoles
from codesearch.training.routed.routing import HeldOutRouting
from codesearch.training.routed.subclasses import means_of
from codesearch.training.routed.views import FeatureKinds, chosen_ranks, learn_views

_VIEWS_BY, _KERNELS_BY = 0.2, 0.45  # shares of the time limit
_RIVALS_IN_HASTE = 100


@dataclass(frozen=True)
class BlockDesign:
    """The first code of blocks, with what is needed to train others."""

    training: BlockTraining
    candidate: BlockCandidate
    was_hurried: bool  # whether the time ran out, so that the last blocks got few rivals

    @classmethod
    def of(
        cls,
        roles: FoldRoles,
        labels: Array,
        kinds: FeatureKinds,
        plan: BlockPlan,
        rng: np.random.Generator,
        n_threads: int,
        runner: JobRunner | None = None,
        seconds: float = math.inf,
        decoder: Any = None,
        metric: Metric | None = None,
    ) -> "BlockDesign":
        """With `seconds`, the steps before the blocks end early."""
        started = time.monotonic()
        with progress.step("Learning the views"):
            if ranks := chosen_ranks(roles, kinds.units, rng.spawn(1)[0], n_threads):
                roles = replace(roles, X=ranks(roles.X))
                kinds = replace(kinds, units=np.ones_like(kinds.units))
            views = learn_views(roles, kinds, rng, n_threads, started + _VIEWS_BY * seconds)
        projected = _viewed(views[0], roles.X)
        linear = LinearScores.of(roles, rng.spawn(1)[0], n_threads)
        routing = HeldOutRouting.of(projected, linear, roles, plan.n_named, n_threads)
        runner = runner or JobRunner(n_threads)
        training = BlockTraining(roles, routing, views[0], projected, tuple(views), runner, ranks)
        blocks = merged_by_confusion(routing.confusion, routing.sizes, plan.block_rows)
        with progress.step("Tuning"):
            trials = [
                training.layout(one, plan.rival_rows) for one in _hard(blocks, training, plan, rng)
            ]
            kernels = choose_kernels(training, trials, started + _KERNELS_BY * seconds)
        training, was_hurried = replace(training, similarities=kernels, decoder=decoder), False

        def train(subclasses: Array) -> TrainedBlock:
            nonlocal was_hurried
            was_hurried |= time.monotonic() > started + 0.8 * seconds
            n_rivals = _RIVALS_IN_HASTE if was_hurried else plan.rival_rows
            return training.train(training.layout(subclasses, n_rivals))

        trained = []
        with progress.step("Training the blocks", len(blocks)) as step:
            for one in thread_map(train, blocks, runner.n_slots):
                trained.append(one)
                step.advance(1)
        return cls(training, BlockCandidate(training, trained, labels, metric), was_hurried)

    def without(
        self, code: RoutedCode, is_out: Array, planes: Planes | None, numbers: Sequence[int]
    ) -> RoutedCode:
        """The finished code, with its centres and the blocks of these numbers lacking some rows."""
        training, routing, blocks = self.training, self.training.routing, list(code.blocks)
        lacking = replace(
            training, roles=replace(training.roles, weights=training.roles.weights * ~is_out)
        )
        layouts = [
            BlockLayout(
                one.subclasses, one.rows[routing.sizes[one.subclasses].sum() :], np.arange(0)
            )
            for one in map(blocks.__getitem__, numbers)
        ]
        for number, trained in zip(numbers, lacking.train_all(layouts), strict=True):
            blocks[number] = trained.block
        centres = means_of(training.projected, routing.subclasses, ~is_out)
        router = replace(code.router, centres=centres)
        return replace(code, router=router, blocks=tuple(blocks), planes=planes)

    def finished(self) -> RoutedCode:
        """The candidate's code, with the training rows in its views."""
        training = self.training
        vectors = tuple(
            _viewed(one, training.roles.X) if one.axes is None else training.projected
            for one in training.similarities
        )
        return self.candidate.code(vectors)


def _viewed(similarity: Similarity, X: Rows) -> Rows:
    """A few rows at a time, so that no copy of all is made on the way."""
    if sparse.issparse(similarity(X[:1])) or not similarity.cost:
        return similarity(X)
    viewed = np.empty((X.shape[0], similarity(X[:1]).shape[1]), np.float32)
    for rows in row_chunks(*viewed.shape):
        viewed[rows] = dense(similarity(X[rows]))
    return viewed


def _hard(
    blocks: list[Array], training: BlockTraining, plan: BlockPlan, rng: np.random.Generator
) -> list[Array]:
    """A few blocks, drawn by how many of their rows the router names, but not first."""
    roles, routing = training.roles, training.routing
    is_wrong = (routing.shortlist.classes[:, 1:] == roles.classes[:, None]).any(
        axis=1
    ) & roles.is_searched
    mistakes = np.bincount(routing.subclasses, is_wrong + 0.01)
    odds = np.array([mistakes[own].sum() for own in blocks])
    count = min(plan.n_tuning_blocks, len(blocks))
    return [blocks[at] for at in rng.choice(len(blocks), count, False, odds / odds.sum())]
