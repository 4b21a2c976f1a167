"""The result of a comparison of methods, in figures, words and tables."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from codesearch.core.names import LEARNERS
from codesearch.objectives.metrics import Resolution
from codesearch.report import significance, terminal
from codesearch.report.significance import LEVEL, Line
from codesearch.report.words import Table, metric_value, reads_as_share


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. `print` shows the verdict and the tables.

    Attributes
    ----------
    scores : list of dict
        The rows of scores.csv: one for each finished trial.
    metric : str
    methods : list of str
    n_folds, n_repeats : int
    by_set : dict
        For each data set whose trials are all finished: the methods' "order", their "means"
        with intervals, and the "pairs" with their differences and p-values.
    overall : dict or None
        With several such sets: the "order", mean "ranks", "friedman" and the Wilcoxon "pairs".
    unfinished : list of dict
        The trials that failed, with their "reason", or that another shard has yet to run.
    """

    scores: list[Line]
    metric: str
    methods: list[str]
    n_folds: int
    n_repeats: int
    by_set: dict[str, Line]
    overall: Line | None
    unfinished: list[Line]

    @classmethod
    def of(
        cls,
        scores: list[Line],
        unfinished: list[Line],
        metric: str,
        methods: list[str],
        n_folds: int,
        n_repeats: int,
        resolutions: Mapping[str, Resolution] | None = None,
    ) -> "Comparison":
        """Each method's scores come in the same order of repeats and folds."""
        values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for line in scores:
            values[line["data"]][line["method"]].append(line["score"])
        lacking = {line["data"] for line in unfinished}
        by_set = {
            data: significance.on_one_set(
                np.array([own[m] for m in methods]), methods, n_folds, (resolutions or {}).get(data)
            )
            for data, own in values.items()
            if data not in lacking
        }
        if reads_as_share(metric):
            for line in (line for own in by_set.values() for line in own["means"].values()):
                line["high"] = min(line["high"], 1.0)
        means = np.array([[own["means"][m]["mean"] for m in methods] for own in by_set.values()])
        overall = significance.over_sets(means, methods) if len(by_set) > 1 else None
        return cls(scores, metric, methods, n_folds, n_repeats, by_set, overall, unfinished)

    @property
    def verdict(self) -> list[str]:
        """What can be concluded, in sentences."""
        sentences = []
        if self.overall is not None:
            sentences = self._over_sets(self.overall)
        elif self.by_set:
            sentences = self._on_one_set(*next(iter(self.by_set.items())))
        learners = {
            m: self._learners([s for s in self.scores if s["method"] == m]) for m in self.methods
        }
        own = {
            method: one for method, one in learners.items() if set(one.split(", ")) <= {*LEARNERS}
        }
        if len(set(own.values())) > 1:
            pairs = _joined([f"{method} has {one}" for method, one in own.items()], "and")
            sentences.append(f"The methods differ in their learners too: {pairs}.")
        if self.unfinished:
            n_failed = sum(line["reason"] is not None for line in self.unfinished)
            sentences.append(
                f"Of {len(self.scores) + len(self.unfinished):,} trials, {n_failed:,} failed and "
                f"{len(self.unfinished) - n_failed:,} have not run. Their data sets are left out "
                "until they are finished."
            )
        return sentences

    def main_table(self) -> tuple[Table, set[tuple[int, int]]]:
        """The table for a paper, and the row and column of each best cell."""
        if self.overall is not None:
            rows = [
                [data, *(self.figure(own["means"][method]["mean"]) for method in self.methods)]
                for data, own in self.by_set.items()
            ]
            rows.append(["mean rank", *(f"{self.overall['ranks'][m]:.2f}" for m in self.methods)])
            best = {
                (row, column)
                for row, cells in enumerate(rows)
                for column, cell in enumerate(cells)
                if column and cell == min(cells[1:], key=lambda text: float(text.rstrip("%")))
            }
            return (["data", *self.methods], rows), best
        data, own = next(iter(self.by_set.items()))
        return self.set_table(data), {(row, 1) for row in range(len(_lowest(own)))}

    def set_table(self, data: str) -> Table:
        """Each method on one set, beside the best."""
        own, rows = self.by_set[data], []
        behind = {p["worse"]: p for p in own["pairs"] if p["better"] == own["order"][0]}
        for method in own["order"]:
            mean, pair, gap = own["means"][method], behind.get(method), ["", ""]
            if pair is not None:
                gap = [f"{self.figure(pair['mean'])} ({self._span(pair)})", _p(pair["p_holm"])]
            lines = [s for s in self.scores if (s["data"], s["method"]) == (data, method)]
            sizes = [_mean(lines, "columns", ",.0f"), _mean(lines, "cost", ",.0f")]
            seconds = _mean(lines, "seconds", ",.1f")
            rows.append(
                [
                    method,
                    self.figure(mean["mean"]),
                    self._span(mean),
                    *gap,
                    *sizes,
                    seconds,
                    self._learners(lines),
                ]
            )
        titles = [
            "95% interval",
            "behind the best",
            "p (Holm)",
            "columns",
            "cost",
            "seconds",
            "learner",
        ]
        return ["method", self.metric, *titles], rows

    def pair_table(self) -> Table:
        """Each pair of methods over the sets."""
        rows = []
        for pair in (self.overall or {}).get("pairs", ()):
            counts = pair["wins"], pair["losses"], len(self.by_set) - pair["wins"] - pair["losses"]
            names, chances = (pair["better"], pair["worse"]), (pair["p"], pair["p_holm"])
            rows.append([*names, *map(str, counts), *map(_p, chances)])
        return ["test favours", "over", "sets won", "sets lost", "sets tied", "p", "p (Holm)"], rows

    @property
    def caption(self) -> str:
        """How the figures were measured."""
        repeats = f", repeated {self.n_repeats} times" * (self.n_repeats > 1)
        return (
            f"The {self.metric} by {self.n_folds}-fold cross-validation{repeats}; lower is better. "
            "All tuning and search is redone inside each fold."
        )

    def figure(self, value: float) -> str:
        """A value of the metric."""
        return metric_value(value, self.metric)

    def __str__(self) -> str:
        parts = [terminal.wrapped(terminal.printable(" ".join(self.verdict)))]
        if self.by_set:
            parts += [terminal.table(*self.main_table()[0]), terminal.wrapped(self.caption)]
        if self.overall and self.overall["pairs"]:
            parts.append(terminal.table(*self.pair_table()))
        return "\n\n".join(parts)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    @staticmethod
    def _learners(lines: list[Line]) -> str:
        return ", ".join(sorted({line.get("learner") or "-" for line in lines}))

    def _span(self, line: Line) -> str:
        return f"{self.figure(line['low'])} to {self.figure(line['high'])}"

    def _on_one_set(self, data: str, own: Line) -> list[str]:
        means, best = own["means"], own["order"][0]
        return [
            f"On {data}, {_leading(_lowest(own))} the lowest {self.metric}: "
            f"{self.figure(means[best]['mean'])} (95% interval {self._span(means[best])}).",
            *_against(best, own["pairs"], "these folds"),
        ]

    def _over_sets(self, overall: Line) -> list[str]:
        ranks, best, n_sets = overall["ranks"], overall["order"][0], len(self.by_set)
        leaders = [method for method in overall["order"] if ranks[method] == ranks[best]]
        sentences = [
            f"Over {n_sets} data sets, {_leading(leaders)} the best mean rank: {ranks[best]:.2f} "
            f"of {len(ranks)}.",
            *_against(best, overall["pairs"], "these sets"),
        ]
        if friedman := overall["friedman"]:
            finding = "finds a" if friedman["p"] < LEVEL else "finds no"
            p = "< 0.001" if friedman["p"] < 0.001 else f"= {_p(friedman['p'])}"
            sentences.append(f"Friedman's test {finding} difference among the methods (p {p}).")
        untied = [pair["wins"] + pair["losses"] for pair in overall["pairs"]]
        if untied and max(untied) < overall["sets_needed"]:
            sentences.append(
                f"Two of {len(ranks)} methods can only be shown to differ on "
                f"{overall['sets_needed']} sets or more, not counting those where they tie. "
                "The page also tests each set alone."
            )
        return sentences


def _against(best: str, pairs: list[Line], evidence: str) -> list[str]:
    own = {pair["worse"]: pair for pair in pairs if pair["better"] == best}
    own |= {pair["better"]: pair for pair in pairs if pair["worse"] == best}
    apart, sentences = [name for name, pair in own.items() if pair["differs"]], []
    if worse := [name for name in apart if own[name]["worse"] == name]:
        sentences.append(f"By more than chance, {best} beats {_joined(worse, 'and')}.")
    for name in (name for name in apart if name not in worse):
        sentences.append(f"But compared set by set, {name} beats {best} by more than chance.")
    if alike := [name for name in own if name not in apart]:
        sentences.append(f"On {evidence}, {best} cannot be told from {_joined(alike, 'or')}.")
    return sentences


def _lowest(own: Line) -> list[str]:
    """The methods that share the lowest mean on one set."""
    means = [own["means"][method]["mean"] for method in own["order"]]
    return own["order"][: np.isclose(means, means[0]).sum()]


def _leading(names: list[str]) -> str:
    return f"{_joined(names, 'and')} {'has' if len(names) == 1 else 'share'}"


def _joined(names: list[str], word: str) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {word} {names[-1]}"


def _p(value: float) -> str:
    if value < 0.001:
        return "< 0.001"
    return f"{min(value, LEVEL - 0.001) if value < LEVEL else value:.3f}"  # never rounded up to it


def _mean(lines: list[Line], key: str, form: str) -> str:
    values = [line[key] for line in lines]
    return "-" if None in values else format(np.mean(values), form)
