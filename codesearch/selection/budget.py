"""The limits on a model's cost and size: the one check, and what a search can know of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from codesearch.codes.configs import PLAIN, ColumnConfig
from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.named import FIXED_LENGTH
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.fixed import FixedDecoder
from codesearch.exporting.program import Program
from codesearch.model.model import Model
from codesearch.model.trainers import FULL, Trainers
from codesearch.model.training import train_code
from codesearch.scoring.candidate import Candidate
from codesearch.scoring.column import columns_of
from codesearch.scoring.scored import Problem
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner
from codesearch.selection.settings import Settings

_HOPELESS, _HOPELESS_BESIDE_STUDENTS = 4, 2  # times the limit
_ALLOWANCE = 1.15  # for the error of an estimate, where the size depends on the fit


def overrun(model: Model, settings: Settings) -> str | None:
    """The limit that the model is over, and what it needs; None if it is within both."""
    if settings.max_cost and model.cost > settings.max_cost:
        return f"{settings.max_cost:,.0f} multiply-adds; the search's best needs {model.cost:,.0f}"
    if (limit := settings.max_bytes) and (size := Program.of(model).size) > limit:
        return f"{limit:,} bytes; the search's best needs {size:,}"
    return None


def learners_that_may_fit(job: Job, has_students: bool) -> list[Learner]:
    """The cheapest learner, and those whose one-vs-all is not far over a limit."""
    settings, kept = job.settings, job.learners[:1]
    most = _HOPELESS_BESIDE_STUDENTS if has_students else _HOPELESS
    for learner in job.learners[1:]:
        if settings.has_budget and _share(_probe(job, learner, PLAIN), settings) > most:
            job.remarks.note(f"Plain {learner.name} columns are left out: far over the limit.")
        else:
            kept.append(learner)
    return kept


def size_excess(
    job: Job, learner: Learner, problem: Problem
) -> Callable[[Candidate], float] | None:
    """The bytes by which a matrix's final model is likely to be over the limit.

    A search knows each matrix's cost. One-vs-all tells how many bytes come with a multiply-add.
    """
    if (limit := job.settings.max_bytes) is None:
        return None
    configs, trainers = problem.cache.configs, problem.cache.trainers
    views = {config.view: trainers.views.get(config.view, FULL) for config in configs}

    def own_cost(candidate: Candidate) -> float:
        of_views = sum(views[name].cost for name in set(candidate.views))
        return candidate.cost - of_views - int(np.count_nonzero(candidate.matrix))

    ova = FIXED_LENGTH["ova"](len(job.samples.labels))[problem.row_classes]
    probe = _probe(job, learner, configs[0])
    rate = probe.column_bytes / own_cost(Candidate(problem.scored(columns_of(ova.T))))

    def excess(candidate: Candidate) -> float:
        tables = sum(views[name].size for name in set(candidate.views))
        index = np.min_scalar_type(2 * candidate.n_columns).itemsize
        tables += index * int(np.count_nonzero(candidate.matrix))
        return max(0.0, probe.fixed_bytes + tables + rate * own_cost(candidate) - limit)

    return excess


@dataclass(frozen=True)
class _Probe:
    """What one-vs-all would take on all rows, without its view."""

    cost: float
    fixed_bytes: float  # that any model has
    column_bytes: float


def _probe(job: Job, learner: Learner, config: ColumnConfig) -> _Probe:
    searched = job.search_trainers(learner, screening=False)
    trainers = Trainers.on(
        searched.data, None, learner.estimator, searched.resources, searched.seed
    )
    code = CodingMatrix.of(FIXED_LENGTH["ova"](len(job.samples.labels))).configured(config)
    (block,) = train_code(trainers, code).blocks
    decoding = Decoding(FixedDecoder(code, "voting"), 1.0, job.metric.costs)  # It has every table.
    program = Program.of(job.model_of((block,), decoding))
    fixed = replace(program, steps=[program.steps[0], *program.steps[-2:]]).size
    growth = math.pow(len(job.samples.data) / len(searched.data), learner.spec.cost_growth)
    own = (program.size - fixed - block.view.size) * (_ALLOWANCE if learner.spec.cost_growth else 1)
    return _Probe(block.bank.cost * growth, fixed - code.entries.size, own * growth)


def _share(probe: _Probe, settings: Settings) -> float:
    """Of the tighter limit."""
    size, most_bytes = probe.fixed_bytes + probe.column_bytes, settings.max_bytes or math.inf
    return max(probe.cost / (settings.max_cost or math.inf), size / most_bytes)
