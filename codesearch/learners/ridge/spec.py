"""The ridge learner, where it trains the columns of a dense code."""

from dataclasses import dataclass
from typing import Any

from codesearch.core.errors import InputError
from codesearch.core.names import RIDGE
from codesearch.learners.kernel.spec import KernelSpec
from codesearch.learners.spec import Axis


@dataclass(frozen=True)
class RidgeSpec(KernelSpec):
    """Columns of `RidgeSVM`."""

    def without_rows(self, estimator: Any) -> Any:
        raise InputError(
            "Ridge columns keep every training row, so they cannot meet a limit on cost or size. "
            "Leave the learner out."
        )


LEAST_SQUARES = RidgeSpec(
    RIDGE,
    estimator_class="codesearch.learners.ridge.estimator.RidgeSVM",
    takes_view_kernel=True,
    grid={"C": Axis(4, (2,), -2, 6), "gamma": Axis(2, (0, 2, -2), -7, 6)},
    tuning_design="ova",
    # A column with new zeros needs a factorisation of its own.
    tuning_rows=1500,
    search_rows=600,
    has_support=False,
    time_growth=3.0,
    timing=None,
)
