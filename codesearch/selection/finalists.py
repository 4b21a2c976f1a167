"""Trains and cross-validates the codes that compete in the final choice."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import CodingMatrix, ternary_columns
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.decoders.decoder import Decoder
from codesearch.model.designs import Designer
from codesearch.model.training import TrainedCode, decoder_rows, train_code
from codesearch.scoring.metrics import Metric
from codesearch.search.starts import lengthened
from codesearch.selection.settings import Learner, Settings
from codesearch.selection.splits import MOST_PAIRS, Rows
from codesearch.selection.validation import Trial, try_decoder

_NARROWER = (4.0, 2.0, 8.0)  # one-vs-all's γ over one-vs-one's, the best bet first
_LDA_COLUMNS = 1000  # Its cost grows with their square.
_TEMPORARIES = 16  # bytes for each margin while it is decoded


@dataclass(frozen=True)
class Entry:
    """A code that goes to the final. `terms` are its objective values, if it was searched."""

    name: str
    learner: Learner
    code: CodingMatrix
    terms: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Finalist:
    """An entry with one decoder, trained on the sample."""

    entry: Entry
    trained: TrainedCode
    trial: Trial
    is_check: Array = field(repr=False)  # of the held-out rows

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return self.entry.code.entries.shape[1]

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        return self.trained.bank.cost + self.trial.decoder.cost

    @property
    def is_favourite(self) -> bool:
        """Whether this is the code that does best on most data with RBF columns."""
        factors = self.entry.code.gamma_factors
        is_plain = self.trial.decoder.name == "loss-weighted"
        return factors is not None and factors[-1] == _NARROWER[0] and is_plain

    def steady_score(self, check_rows_only: bool) -> float:
        """What choices go by. A searched code may only ever be judged on the check rows."""
        weights = self.trained.held_out.weights * (self.is_check | (not check_rows_only))
        return float(weights @ self.trial.steady_losses / (weights.sum() or 1.0))

    def description(self) -> dict[str, Any]:
        """The figures that do not depend on any held-out row."""
        code, support, decoder = self.entry.code, self.trained.support, self.trial.decoder
        figures = {
            "code": self.entry.name,
            "learner": self.entry.learner.name,
            "decoder": decoder.name,
            "n_columns": self.n_columns,
            "min_distance": int(min_distance(code.entries, code.row_classes)),
            "cost": None if math.isnan(self.cost) else round(self.cost),
        }
        if support is None:
            return figures | dict.fromkeys(["n_support_vectors", "delta", "delta_kind"])
        return figures | {
            "n_support_vectors": int(np.count_nonzero(support.row_counts)),
            "delta": float(2 * support.kappa * np.mean(support.row_caps * support.row_counts)),
            "delta_kind": support.kind,
        }


def classical_entries(
    learner: Learner, designer: Designer, settings: Settings, note: Callable[[str], None]
) -> Iterator[Entry]:
    """The usual codes, cheap ones first. The random ones get the length that the user set."""
    n_classes, data = designer.data.n_codewords, designer.data
    n_pairs, memory = math.comb(n_classes, 2), settings.resources().memory
    size = _TEMPORARIES * len(data) + learner.is_linear * 64 * data.X.shape[1]
    names = ["ovo", "ova", "decoc", "dense", "sparse"]
    if n_pairs > MOST_PAIRS or n_pairs * size > memory:
        names.remove("ovo")
        note(f"One-vs-one is left out: its {n_pairs:,} columns would not fit the memory limit.")
    for name in names:
        code = designer.design(name, settings.n_columns)
        if settings.max_columns and code.entries.shape[1] > settings.max_columns:
            code = designer.design(name, settings.max_columns)
        if name == "decoc" and n_classes <= (length := settings.n_columns or 0) <= ternary_columns(
            n_classes
        ):
            distances = designer.geometry.distances
            code = CodingMatrix.of(lengthened(code.entries, length, distances, designer.seed))
        yield Entry(name, learner, code)
    if learner.name == "rbf" and "ovo" in names and n_classes > 2 and settings.gamma is None:
        # The two err on different rows, the more so when one-vs-all has the narrower kernel.
        entries = np.hstack([designer.design(name).entries for name in ("ovo", "ova")])
        is_allowed = entries.shape[1] <= min(
            settings.max_columns or math.inf, settings.n_columns or math.inf
        )
        for factor in _NARROWER * is_allowed:
            factors = np.repeat([1.0, factor], [n_pairs, n_classes])
            yield Entry(
                "ovo+ova", learner, replace(CodingMatrix.of(entries), gamma_factors=factors)
            )


def finalists_of(entry: Entry, designer: Designer, rows: Rows, metric: Metric) -> list[Finalist]:
    """Train the entry, and try it with the decoders that need no learning."""
    title = f"Checking {entry.name} ({entry.learner.name})"
    trained, is_check = (
        train_code(designer, entry.code, rows.folds, title),
        rows.is_check[rows.folds >= 0],
    )
    names = ["loss-weighted", *["voting"] * (entry.name == "ovo")]
    decoders = (Decoder(entry.code, name, "squareplus") for name in names)
    return [
        Finalist(entry, trained, try_decoder(one, trained.held_out, metric), is_check)
        for one in decoders
    ]


def with_learned_decoders(
    finalists: list[Finalist], metric: Metric, n_threads: int
) -> Iterator[Finalist]:
    """Each code again with each fitted decoder, where that is affordable and learns something."""

    def worth_trying(one: Finalist) -> list[str]:
        def can_fit(name: str) -> bool:
            return len(one.is_check) <= decoder_rows(name, one.n_columns, n_classes)

        n_classes, is_linear = len(one.trial.class_losses), one.entry.learner.is_linear
        wants_lda = one.n_columns <= _LDA_COLUMNS and (is_linear or not can_fit("learned"))
        return list(filter(can_fit, ["learned", *["lda"] * wants_lda]))

    def learned(task: tuple[Finalist, str]) -> Finalist:
        one, name = task
        decoder = Decoder(one.entry.code, name, "squareplus")
        return replace(one, trial=try_decoder(decoder, one.trained.held_out, metric))

    plain = (one for one in finalists if one.trial.decoder.name == "loss-weighted")
    tasks = [(one, name) for one in plain for name in worth_trying(one)]
    with progress.step("Learning decoders", len(tasks)) as step:
        for one in thread_map(learned, tasks, n_threads):
            step.advance(1)
            if one.trial.decoder.weights is not None:
                yield one
