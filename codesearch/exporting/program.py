"""A whole model as steps, and the bytes that their tables take on a device."""

from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_EXPORTED_BYTES
from codesearch.exporting.dense_steps import column_steps, decoding_steps
from codesearch.exporting.steps import Step, blank_step, input_step
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model

_POINTER = 4  # bytes, on a 32-bit processor


@dataclass(frozen=True, eq=False)
class Program:
    """A dense code as steps, which run in order."""

    model: Model
    steps: list[Step]

    @classmethod
    @np.errstate(all="ignore")  # What single precision cannot hold is refused by `check`.
    def of(cls, model: Model) -> "Program":
        """Raises NotExportable, with the reason."""
        scorer = dense_scorer(model)
        (first, origin), column_sets, offset = input_step(model.preprocessor), scorer.column_sets, 0
        steps = [first, *filter(None, [blank_step(model)])]
        for column_set in column_sets:
            steps += column_steps(column_set, origin, offset, scorer.is_int8)
            offset += len(column_set.places)
        order = np.concatenate([column_set.places for column_set in column_sets])
        # Margins of exactly ±1 give sums that differ by their rounding alone. To get Python's
        # answer there, they are added in Python's order, and divided without a further rounding.
        is_exact = {"exact": any("is_min_max" in step.tables for step in steps)}
        for step in decoding_steps(scorer.decoding, order, scorer.is_int8):
            steps.append(replace(step, settings=step.settings | is_exact))
        return cls(model, steps)

    def check(self) -> None:
        """Refuse tables that cannot be written."""
        check_size(self.size, MAX_EXPORTED_BYTES)
        tables = [table for step in self.steps for table in step.tables.values()]
        is_finite = all(np.isfinite(abs(table).max()) for table in tables)
        if not is_finite or not np.all(self.steps[0].tables.get("spreads", 1)):
            raise InputError(
                "The model has numbers that single precision cannot hold. Train it on features "
                "in units that keep them between 1e-30 and 1e30."
            )

    @property
    def labels(self) -> list[str]:
        """The classes' names."""
        return [str(label) for label in self.model.labels.tolist()]

    @property
    def size(self) -> int:
        """The bytes of all tables, with the names of the classes and categories."""
        categories = self.model.preprocessor.categories.values()
        names = self.labels + [name for own in categories for name in own]
        text = sum(len(encoded(name)) + 1 for name in set(names)) + _POINTER * len(names)
        return text + sum(step.size for step in self.steps)


def check_size(n_bytes: int, most: int) -> None:
    """Refuse tables that no compiler or runtime would take, before they are spelled out."""
    if n_bytes > most:
        raise InputError(
            f"The exported tables would take more than {most >> 20} MB. "
            "Search for a smaller model with --max-size."
        )


def encoded(name: str) -> bytes:
    """A user's name as UTF-8."""
    return name.encode(errors="replace")
