"""The limits on a model's cost and size: the one check, and what a search can know of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.named import FIXED_LENGTH
from codesearch.exporting.kinds import size_of
from codesearch.exporting.program import Program
from codesearch.learners.views.fold_views import FULL
from codesearch.model.model import Model
from codesearch.objectives.candidate import Candidate
from codesearch.search.genes import columns_of
from codesearch.training.dense.candidate import DenseCandidate
from codesearch.training.dense.columns import train_code
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.scored import Tables
from codesearch.training.settings import Settings

_ALLOWANCE = 1.15  # for the error of an estimate, where the size depends on the fit


def overrun(model: Model, settings: Settings) -> str | None:
    """The limit that the model is over, and what it needs; None if it is within both."""
    if settings.max_cost and (cost := model.scorer.cost) > settings.max_cost:
        return f"{settings.max_cost:,.0f} multiply-adds; the search's best needs {cost:,.0f}"
    if (limit := settings.max_bytes) and (size := size_of(model) or Program.of(model).size) > limit:
        return f"{limit:,} bytes; the search's best needs {size:,}"
    return None


def size_excess(
    data: RunData, learner: LearnerPlan, tables: Tables
) -> Callable[[Candidate], float] | None:
    """The bytes by which a matrix's final model is likely to be over the limit.

    A search knows each matrix's cost. One-vs-all tells how many bytes come with a multiply-add.
    """
    if (limit := data.plan.settings.max_bytes) is None:
        return None
    configs, trainers = tables.cache.configs, tables.cache.trainers
    views = {config.view: trainers.views.get(config.view, FULL) for config in configs}

    def own_cost(candidate: Candidate) -> float:
        of_views = sum(views[name].cost for name in set(candidate.views))
        return candidate.cost - of_views - int(np.count_nonzero(candidate.matrix))

    ova = CodingMatrix.of(FIXED_LENGTH["ova"](len(tables.labels))).configured(configs[0])
    fixed_bytes, column_bytes = _sizes(data, learner, ova)
    rate = column_bytes / own_cost(DenseCandidate(tables.scored(columns_of(ova.signs))))

    def excess(candidate: Candidate) -> float:
        tables = sum(views[name].size for name in set(candidate.views))
        index = np.min_scalar_type(2 * candidate.n_columns).itemsize
        tables += index * int(np.count_nonzero(candidate.matrix))
        return max(0.0, fixed_bytes + tables + rate * own_cost(candidate) - limit)

    return excess


def _sizes(data: RunData, learner: LearnerPlan, code: CodingMatrix) -> tuple[float, float]:
    """The bytes that any model has, and those that this code's columns would take on all rows."""
    trainers = data.search_trainers(learner)
    (column_set,) = train_code(
        replace(trainers, folds=np.full(len(trainers.data), -1)), code
    ).column_sets
    decoding = Decoding(FixedDecoder(code, "voting"), 1.0, data.metric.costs)  # It has every table.
    program = Program.of(data.model_of((column_set,), decoding))
    fixed = replace(program, steps=[program.steps[0], *program.steps[-2:]]).size
    growth = (data.plan.shape.n_rows / len(trainers.data)) ** learner.spec.cost_growth
    growth *= _ALLOWANCE if learner.spec.cost_growth else 1
    return fixed - code.entries.size, (program.size - fixed - column_set.view.size) * growth
