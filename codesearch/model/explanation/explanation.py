"""Why one row got its class, as figures and in words."""

import textwrap
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len, set_cell_size

from codesearch.model.scorer import Line

_WIDTH, _WIDEST_CELL = 96, 32


@dataclass(frozen=True)
class Explanation:
    """Why a row got its class. `print` shows it in words.

    Attributes
    ----------
    label, runner_up
    probability, runner_up_probability : float
    compared_with : list
        The rival classes whose typical rows the row is compared with. If there are none, it is
        compared with a blank row.
    baseline : float
        The mean probability of `label` for those rows.
    features : list of dict
        The "feature", its "value", for a text one "word" of it, the "typical" value in the class,
        the "runner_up_typical", and the "effect" on the probability, the largest in size first.
        Effects are sampled Shapley values. All of them add up to `probability - baseline`.
    training_rows : list of dict
        The "row" (from 0) and "class" of the most similar rows that the model keeps. The
        command adds their "text", if their file is at hand.
    columns : list of dict
        Those that tell the class from the runner-up, the surest first: "column" (from 0), "view",
        "margin", and the classes that it answered "for" and "against". They are not printed.
    titles : dict
        Those that a scheme gives the label, the runner-up and the classes of those rows.
    """

    label: Any
    probability: float
    runner_up: Any
    runner_up_probability: float
    compared_with: list[Any]
    baseline: float
    features: list[Line]
    training_rows: list[Line]
    columns: list[Line]
    titles: dict[str, str]

    def __str__(self) -> str:
        answer = (
            f"The answer is {self._named(self.label)}, with a probability of "
            f"{_percent(self.probability)}. The runner-up is {self._named(self.runner_up)}, with "
            f"{_percent(self.runner_up_probability)}."
        )
        if self.probability < self.runner_up_probability:
            answer += " The answer is the less likely one, but has the lower expected cost."
        others = "a blank row"
        if self.compared_with:
            others = f"a typical row of the {len(self.compared_with)} closest other classes"
        if len(self.compared_with) == 1:
            others = f"a typical row of {self.compared_with[0]!r}"
        measure = (
            f"For {others}, the probability of {self.label!r} would be {_percent(self.baseline)}. "
            "An effect is about how many points this row's value adds to that, or takes away."
        )
        parts = [textwrap.fill(one, _WIDTH, break_on_hyphens=False) for one in (answer, measure)]
        if self.features:
            parts.append(self._table())
        if self.training_rows:
            rows = [
                f"  row {one['row'] + 1:,}: {self._named(one['class'])}"
                + (f"\n    {one['text']!r}" if "text" in one else "")
                for one in self.training_rows
            ]
            parts.append("\n".join(["The most similar training rows that the model keeps:", *rows]))
        return "\n\n".join(parts)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _named(self, label: Any) -> str:
        title = self.titles.get(str(label))
        return f"{label!r} ({repr(title)[1:-1]})" if title else repr(label)

    def _table(self) -> str:
        lines, gain = self.features, self.probability - self.baseline
        columns = [
            ["", "feature", *(_shown(one["feature"]) for one in lines), "all the rest", "total"],
            ["", "this row", *map(_own_value, lines), "", ""],
        ]
        for key, label in ("typical", self.label), ("runner_up_typical", self.runner_up):
            if any(cells := [_shown(one[key]) for one in lines]):
                columns.append(["typical of", _shown(label), *cells, "", ""])
        # Rounded first, so that the printed figures add up.
        points, total = [round(100 * one["effect"], 1) for one in lines], round(100 * gain, 1)
        figures = (f"{one:+z9.1f}" for one in (*points, total - sum(points), total))
        columns.append(["effect in", "   points", *figures])
        for column in columns:
            width = max(map(cell_len, column))
            column[:] = [set_cell_size(cell, width) for cell in column]
            column.insert(2, "-" * width)
        return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _percent(probability: float) -> str:
    if 0.0005 <= probability < 0.9995:
        return f"{probability:.1%}"
    return "over 99.9%" if probability > 0.5 else "under 0.1%"


def _own_value(line: Line) -> str:
    if line["word"] is not None:
        return _shown(f"has {line['word']!r}")
    return _shown(line["value"]).strip() or "(missing)"


def _shown(value: Any) -> str:
    """One short cell. Control characters are escaped, since a terminal would obey them."""
    text = f"{value:.10g}" if isinstance(value, float) else "" if value is None else str(value)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."
