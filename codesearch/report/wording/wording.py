"""The words that differ from one kind of model to another."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

from codesearch.core.names import STANDARD
from codesearch.report.words import (
    Table,
    can_choose,
    code_name,
    figure,
    number_or_dash,
    objective_decides,
    view_mark,
)
from codesearch.storage.run_record import CodeFigures, RunRecord


class Wording(ABC):
    """The sentences and tables on one run's code."""

    heading: str  # of the report's section on the code, where it has rivals
    hidden: tuple[str, ...] = ()  # the columns that its comparison leaves out
    renamed: Mapping[str, str] = MappingProxyType({})
    has_size_line = True  # whether the summary gives the size, apart from `on_the_code`
    confused_rows = "check rows"  # those that the run's confusion matrix counts

    def __init__(self, record: RunRecord) -> None:
        self.record = record

    @abstractmethod
    def on_the_code(self) -> list[str]:
        """What the code is, and how its rivals did."""

    @abstractmethod
    def method(self) -> list[str]:
        """What was done, and what the search minimised."""

    @abstractmethod
    def footnotes(self) -> list[str]:
        """How to read the comparison."""

    @abstractmethod
    def on_the_matrix(self) -> str | None:
        """How to read the picture of the matrix; None if none is drawn."""

    def check_rows(self) -> str:
        """What sets the check rows apart among the training rows."""
        return "on which no choice was made" if can_choose(self.record) else "of yours"

    def comparison_table(self, part: str = "comparison") -> Table:
        """The winner beside the other codes, or the points of the front."""
        record = self.record
        lines, is_front = getattr(record, part), part == "front"
        has_terms = is_front and objective_decides(record)
        has_views = any(set(line.views) != {STANDARD} for line in lines)
        columns = {
            "pick": (is_front, lambda line: str(lines.index(line) + 1)),
            "code": (True, lambda line: code_name(line, record) + _mark(line)),
            f"check {record.metric}": (True, lambda line: figure(line.check_score, record)),
            "vs chosen": (not is_front, lambda line: _difference(line, record)),
            "test error": (bool(record.test), lambda line: number_or_dash(line.test_error, ".2%")),
            "objectives": (
                has_terms,
                lambda line: ", ".join(number_or_dash(t, ".4g") for t in line.terms),
            ),
            "columns": (True, lambda line: f"{line.n_columns:,}"),
            "views": (has_views, _views),
            "support vectors": (
                not is_front,
                lambda line: number_or_dash(line.n_support_vectors, ","),
            ),
            "min distance": (not is_front, lambda line: str(line.min_distance)),
            "weighted distance": (not is_front, lambda line: f"{line.confusion_distance:.2f}"),
            "δ": (not is_front, _delta),
            "cost": (True, lambda line: number_or_dash(line.cost, ",")),
            "bytes": (bool(record.size), lambda line: number_or_dash(line.size, ",")),
            "decoder": (True, lambda line: line.decoder),
        }
        shown = {
            self.renamed.get(title, title): cell
            for title, (is_shown, cell) in columns.items()
            if is_shown and title not in self.hidden
        }
        return list(shown), [[cell(line) for cell in shown.values()] for line in lines]


def _views(line: CodeFigures) -> str:
    return "".join(map(view_mark, line.views))


def _mark(line: CodeFigures) -> str:
    return " *" * line.chosen + " †" * (not line.fits_limits) + " ‡" * line.passed_over


def _difference(line: CodeFigures, record: RunRecord) -> str:
    if line.chosen or line.difference is None:
        return ""
    return f"{figure(line.difference, record, '+')} ± {figure(line.difference_se, record)}"


def _delta(line: CodeFigures) -> str:
    text = number_or_dash(line.delta, ",.0f" if (line.delta or 0) >= 100 else ".3g")
    return "~" * (line.delta_kind == "stand-in") + text
