"""The rows of a sparse design, its regularisation, and its first codes."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, takewhile

import numpy as np
from scipy import sparse

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.data.scheme import Scheme
from codesearch.learners.sparse.fit import SparseFit, SparseSettings, no_groups
from codesearch.learners.sparse.sizes import table_bytes
from codesearch.learners.trainer import TrainingSet
from codesearch.objectives.candidate import MOST_FOR_ARRAYS, SearchRows
from codesearch.objectives.metrics import Metric
from codesearch.search.genes import Genes
from codesearch.training.routed.roles import FoldRoles
from codesearch.training.samples import Samples
from codesearch.training.sparse.candidate import SparseCandidate, TrialRows
from codesearch.training.sparse.groups import class_points, genes_of, groups_of, like_classes
from codesearch.training.sparse.plan import MOST_CHECK_FOLDS, N_FOLDS, N_TUNING_FOLDS

_Trial = tuple[SparseSettings, Genes]

_CHECK_ROWS, _MOST_TRIAL_ROWS, _MOST_HELD_OUT, _PROBES = 3000, 40_000, 4000, 1000
_FEWEST_LONE = 20
# Pruning regularises too.
_SMALL = SparseSettings(rate=1.5, margin=3.0, dropout=0.2, group_rate=1.0)
_STEP_GAIN = 0.003  # of the Brier score
# The changes that tuning tries, in pairs. Classes of few rows want a high rate and no margin.
_STEPS: tuple[Callable[[SparseSettings], list[dict[str, float]]], ...] = (
    lambda now: [{"rate": 2.5 * now.rate, "margin": 0}, {"rate": 2 * now.rate, "damping": 0.3}],
    lambda now: [
        {"damping": 10 * now.damping, "rate": 1.6 * now.rate}
        if now.damping < 0.1
        else {"damping": 3},
        {"dropout": 0.55 if now.dropout > 0.2 else 0.3} if now.margin else {"dropout": 0.05},
    ],
)


@dataclass(frozen=True)
class SparseRoles:
    """No choice rests on a check row. Folds are small, since a long tail learns from every row."""

    samples: Samples
    folds: Array  # −1 for a hint, and for a row that repeats: its other copies always stay
    check_folds: Array
    is_tuning: Array

    @classmethod
    def dealt(cls, samples: Samples, rng: np.random.Generator) -> "SparseRoles":
        """Classes keep their shares, and groups stay whole."""
        roles = FoldRoles.dealt(
            samples.data, samples.groups, samples.draws, N_FOLDS, rng, samples.is_hint
        )
        folds, present = roles.folds, np.unique(np.r_[roles.folds[roles.folds >= 0], 0])
        wanted = math.ceil(_CHECK_ROWS * N_FOLDS / (np.count_nonzero(samples.copies) or 1))
        n_check = min(wanted, MOST_CHECK_FOLDS, -(-len(present) // 3))
        tuning = present[n_check:][: min(wanted, N_TUNING_FOLDS, len(present) // 3)]
        # Rows that are alone in their class must have their part in the figures, however few.
        lone = rng.permutation(np.flatnonzero(roles.is_lone & (folds >= 0)))[:_FEWEST_LONE]
        folds[lone] = np.resize(present[:n_check], len(lone))
        is_drawn = (samples.n_draws > 1) & (rng.random(len(folds)) < N_TUNING_FOLDS / N_FOLDS)
        return cls(samples, folds, present[:n_check], np.isin(folds, tuning) | is_drawn)

    @cached_property
    def checked_in(self) -> Array:
        """The check fold whose fit answers each row; −1 for none."""
        turns = np.resize(self.check_folds, len(self.folds))
        is_check = np.isin(self.folds, self.check_folds)
        return np.where(self.samples.n_draws > 1, turns, np.where(is_check, self.folds, -1))

    def without(self, is_out: Array) -> TrainingSet:
        """The other rows. A row that repeats loses one of its observations."""
        data, draws = self.samples.data, self.samples.n_draws
        weights = data.weights * np.where(draws > 1, 1 - 1 / draws.clip(1), 1)
        return replace(data, weights=weights).subset(np.flatnonzero(~is_out | (self.folds < 0)))

    def trial_rows(self, metric: Metric, rng: np.random.Generator) -> TrialRows:
        """Of many rows, a sample."""
        data, labels = self.samples.data, self.samples.labels

        def some(rows: Array, most: int) -> Array:
            return np.sort(rng.permutation(rows)[:most])

        is_free = (self.folds < 0) | ~(self.is_tuning | (self.checked_in >= 0))
        training = data.subset(
            some(np.flatnonzero(is_free), max(_MOST_TRIAL_ROWS, 10 * len(labels)))
        )
        held_out = data.subset(some(np.flatnonzero(self.is_tuning), _MOST_HELD_OUT))
        probes = training.subset(some(np.arange(len(training)), _PROBES))
        is_many = len(labels) > MOST_FOR_ARRAYS
        rows = (
            SearchRows(labels, one.codewords, one.weights, metric, is_many)
            for one in (held_out, probes)
        )
        return TrialRows(training, held_out, probes, *rows)


@dataclass(frozen=True)
class SparseDesign:
    """One-vs-all with its tuned regularisation, and with like classes or parents as groups."""

    settings: SparseSettings
    starts: list[SparseCandidate]
    points: Array  # of the classes

    @classmethod
    def of(
        cls,
        shared: TrialRows,
        scheme: Scheme | None,
        room: float,
        seed: int,
        n_threads: int,
        deadline: float = math.inf,
    ) -> "SparseDesign":
        """`room` is the bytes for weights and groups. Tuning ends at the deadline."""
        data, known = shared.training, dict[_Trial, SparseCandidate]()
        with progress.step("Grouping the classes"):
            points = class_points(data)
            plain, *grouped = _first_codes(points, scheme, shared.rows.labels, room, seed)

        def train(trial: _Trial) -> SparseCandidate:
            groups = groups_of(trial[1], data.n_codewords)
            candidate = SparseCandidate(shared, SparseFit.of(data, groups, trial[0], seed, room))
            if len(shared.held_out):
                _ = candidate.holdout.brier_score  # So the threads score it too.
            return candidate

        def tried(stages: list[list[_Trial]]) -> list[SparseCandidate]:
            """The first stage's codes. A thread that would be idle trains one of the next."""
            now, later = (
                [t for t in part if t not in known] for part in (stages[0], chain(*stages[1:]))
            )
            now += later[: -len(now) % n_threads]
            known.update(zip(now, thread_map(train, now, n_threads), strict=True))
            return list(map(known.pop, stages[0]))

        def stages_from(first: int) -> list[list[_Trial]]:
            """Those that follow, if the settings stay as they are."""
            tuning = [
                [(replace(settings, **one), plain) for one in own(settings)]
                for own in steps[first:]
            ]
            return [*tuning, [(settings, one) for one in grouped]]

        settings = SparseSettings() if room == math.inf else _SMALL
        steps = _STEPS if len(shared.held_out) else ()
        with progress.step("Tuning"):
            (best,) = tried([[(settings, plain)], *stages_from(0)])
            for number in takewhile(lambda _: time.monotonic() <= deadline, range(len(steps))):
                stages = stages_from(number)
                for (own, _), found in zip(stages[0], tried(stages), strict=True):
                    if found.holdout.brier_score < (1 - _STEP_GAIN) * best.holdout.brier_score:
                        best, settings = found, own
            return cls(settings, [best, *tried(stages_from(len(steps)))], points)


def _first_codes(
    points: Array, scheme: Scheme | None, labels: Array, room: float, seed: int
) -> list[Genes]:
    """One-vs-all, and then each different code of groups that leaves room for weights."""
    codes = [like_classes(points, seed)]
    if scheme is not None:
        codes += [official := scheme.groups(labels), sparse.hstack([official, *codes])]
    codes = [groups_of(one, len(labels)) for one in dict.fromkeys(map(genes_of, codes))]
    codes = [one for one in codes if one.nnz and 2 * table_bytes(0, 0, one) < room]
    return list(map(genes_of, [no_groups(len(labels)), *codes]))
