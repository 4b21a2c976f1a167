"""Why one row got its class: what the lead over the runner-up would lose without each part."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import is_frame, row_chunks
from codesearch.data.preprocessing.lexicon import texts_of
from codesearch.decoders.fixed import FixedDecoder
from codesearch.learners.kernel.kernels import Points, dense
from codesearch.model.base_model import BaseModel
from codesearch.model.blocks import margins_of
from codesearch.model.model import Model

Line = dict[str, Any]

NUDGE = 0.05  # of a margin, for the slope of the lead
_MOST_NAMED, _MOST_WORDS, _LONGEST_VALUE = 6, 300, 70
_NEGLIGIBLE = 0.005  # log-odds, which would print as zero


@dataclass(frozen=True)
class Explanation:
    """Why a row got its class. `print` shows it in words.

    Each "push" is in log-odds of the class against the runner-up, and is positive where it
    favours the class. The largest in size come first. Where the decoder counts votes, pushes
    are measured on softened ones.

    Attributes
    ----------
    label, runner_up
    probability, runner_up_probability : float
    lead : float
        The log-odds between the two. With `costs` it can be negative.
    columns : list of dict
        "column" (from 0), "view", "margin", the classes that it answered "for" and "against",
        and the "push" that is lost if its margin is set to 0.
    features : list of dict
        "feature", its "value", and the "push" that is lost if it is set to the training mean;
        or to nothing, for text and sparse features.
    training_rows : list of dict
        For kernel columns: a support vector's "row" (from 0), its "class", and its "push".
    words : list of dict
        For text: the "feature", a "word" in it, and the "push" that is lost without that word.
    linear_push : float or None
        For a router with linear scores: the push that is lost if they are all equal.
    """

    label: Any
    probability: float
    runner_up: Any
    runner_up_probability: float
    lead: float
    columns: list[Line]
    features: list[Line]
    training_rows: list[Line]
    words: list[Line] = field(default_factory=list)
    linear_push: float | None = None

    def __str__(self) -> str:
        opening = (
            f"The class is {self.label!r}, with probability {self.probability:.1%}. The runner-up "
            f"is {self.runner_up!r}, with {self.runner_up_probability:.1%}. A push is what one "
            f"part adds to the lead of {self.lead:.2f} in log-odds; a negative one favours the "
            "runner-up. Columns and rows count from 1."
        )
        if self.lead < 0:
            opening += " The class is not the likelier one, but has the lower expected cost."
        if self.linear_push is not None:
            opening += f" The router's linear scores push {self.linear_push:+.2f}."
        sections = {
            "The columns that decided:": [(line, _question(line)) for line in self.columns],
            "The features that pushed most, each beside a typical value:": [
                (line, f"{_feature(line['feature'])} is {_value(line['value'])}")
                for line in self.features
            ],
            "The words that counted:": [
                (line, f"{line['word']!r} in {_feature(line['feature'])}") for line in self.words
            ],
            "The most influential training rows:": [
                (line, f"row {line['row'] + 1:,}, of class {line['class']!r}")
                for line in self.training_rows
            ],
        }
        parts = [
            "\n".join([title, *(f"{line['push']:+8.2f}  {text}" for line, text in lines)])
            for title, lines in sections.items()
            if lines
        ]
        return "\n\n".join([textwrap.fill(opening, 96), *parts])

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))


def given_row(model: BaseModel, X: Any, row: int) -> Any:
    """That row of X, as a table of one."""
    X = model.matched(X)
    if not isinstance(row, int | np.integer) or not -X.shape[0] <= row < X.shape[0]:
        raise InputError(f"row is {row!r}. Give a number from 0 to {X.shape[0] - 1}.")
    return X.iloc[[row]] if is_frame(X) else X[[row]]


def feature_lines(
    preprocessor: Preprocessor, row: Rows, given: Any, leads: Callable[[Rows], Array], top: int
) -> list[Line]:
    """What the lead of one prepared row loses when each feature is set to a typical value."""
    origins, typical = preprocessor.feature_of_output, np.zeros(row.shape[1])
    if not (preprocessor.scale or preprocessor.is_sparse):
        typical[: len(preprocessor.means)] = preprocessor.means
    places = row.indices if sparse.issparse(row) else np.flatnonzero(row[0] != typical)
    features, pushes, lead = np.unique(origins[places]), [], leads(row)[0]
    for chunk in row_chunks(len(features), len(places)):
        if sparse.issparse(row):
            rows = row[[0] * len(features[chunk])]
            rows.data *= (origins[places] != features[chunk, None]).ravel()
        else:
            rows = np.where(origins == features[chunk, None], typical, row).astype(row.dtype)
        pushes += (lead - leads(rows)).tolist()
    names = preprocessor.feature_names
    return [
        {
            "feature": names[features[at]] if names else f"feature {features[at] + 1}",
            "value": _cell(given, features[at]),
            "push": pushes[at],
        }
        for at in largest(np.array(pushes), top)
    ]


def word_lines(
    preprocessor: Preprocessor, given: Any, leads: Callable[[Rows], Array], top: int
) -> list[Line]:
    """What the lead of a table of one row loses when each word is taken out of its text."""
    lines, names = list[Line](), preprocessor.feature_names
    for at in sorted({one.position for one in preprocessor.derived if one.kind == "text"}):
        pieces = re.split(r"(\w+)", texts_of(given.iloc[:, at])[1][0])
        words = list(dict.fromkeys(word.casefold() for word in pieces[1::2]))[:_MOST_WORDS]
        texts = ["".join(p for p in pieces if p.casefold() != word) for word in [None, *words]]
        rows = given.iloc[[0] * len(texts)].copy()
        rows.isetitem(at, np.array(texts, object))
        whole, *others = leads(preprocessor.transform(rows)).tolist()
        lines += [
            {
                "feature": names[at] if names else f"feature {at + 1}",
                "word": word,
                "push": whole - lead,
            }
            for word, lead in zip(words, others, strict=True)
        ]
    return [lines[at] for at in largest(np.array([line["push"] for line in lines]), top)]


def dense_explanation(model: Model, given: Any, top: int) -> Explanation:
    """For a table of one row, with at most `top` lines of each kind."""
    if model.kernel_columns is not None:
        raise InputError("A precomputed kernel has no features to explain with. Train on features.")
    prepared, decoding = model.preprocessor.transform(given), model.decoding
    margins = margins_of(model.blocks, prepared).astype(np.float64)
    losses = decoding.losses(margins)
    first, second = np.argsort(decoding.risks(losses)[:, 0], kind="stable")[:2]
    duel, labels = _Duel(model, first, second, prepared, margins), model.labels.tolist()
    lead = float(decoding.inverse_temperature * (losses[second, 0] - losses[first, 0]))
    probabilities = decoding.probabilities(losses)[:, 0].tolist()
    return Explanation(
        labels[first],
        probabilities[first],
        labels[second],
        probabilities[second],
        lead,
        duel.columns(top),
        feature_lines(model.preprocessor, prepared, given, duel.leads_of, top),
        duel.training_rows(top),
        word_lines(model.preprocessor, given, duel.leads_of, top),
    )


class _SoftVotes(FixedDecoder):
    """A count of signs has no slope, so nothing would seem to matter until a vote flips."""

    def _summed(self, loss: Any, margins: Array) -> Array:
        return super()._summed(_soft_vote if loss == "hamming" else loss, margins)


def _soft_vote(u: Array) -> Array:
    return (1 - np.tanh(u)) / 2


@dataclass
class _Duel:
    """The class against its runner-up, on one prepared row."""

    model: Model
    first: int
    second: int
    row: Rows
    margins: Array  # columns × 1

    def __post_init__(self) -> None:
        self._decoding = self.model.decoding
        if type(decoder := self._decoding.decoder) is FixedDecoder:
            soft = _SoftVotes(decoder.code, decoder.name, decoder.loss)
            self._decoding = replace(self._decoding, decoder=soft)
        self.lead = float(self._leads(self.margins)[0])

    def columns(self, top: int) -> list[Line]:
        model, margins = self.model, self.margins[:, 0]
        pushes = self.lead - self._leads_with(np.zeros(len(margins)))

        def side(column: int, sign: int) -> list[Any]:
            answer = sign if margins[column] >= 0 else -sign
            own = model.row_labels[model.code.entries[:, column] == answer]
            return list(dict.fromkeys(own.tolist()))

        return [
            {"column": at, "view": model.column_views[at], "margin": float(margins[at])}
            | {"for": side(at, 1), "against": side(at, -1), "push": float(pushes[at])}
            for at in largest(pushes, top)
        ]

    def leads_of(self, rows: Rows) -> Array:
        return self._leads(margins_of(self.model.blocks, rows).astype(np.float64))

    def training_rows(self, top: int) -> list[Line]:
        """A support vector's terms in the margins, each times the lead's slope along it."""
        blocks = [block for block in self.model.blocks if block.origins is not None]
        if not blocks:
            return []
        up, down = (self._leads_with(self.margins[:, 0] + step) for step in (NUDGE, -NUDGE))
        slopes, terms = (up - down) / (2 * NUDGE), []
        for block in blocks:
            bank: Any = block.bank
            values = bank.kernel.matrix(Points.of(bank.vectors), Points.of(block.view(self.row)))
            terms.append(slopes[block.places] @ bank.coefficients * dense(values)[:, 0])
        origins = np.vstack([np.asarray(block.origins) for block in blocks])
        known, places = np.unique(origins, axis=0, return_inverse=True)
        pushes, labels = np.bincount(places, np.concatenate(terms)), self.model.labels.tolist()
        return [
            {"row": int(known[at, 0]), "class": labels[known[at, 1]], "push": float(pushes[at])}
            for at in largest(pushes, top)
        ]

    def _leads(self, margins: Array) -> Array:
        losses = self._decoding.losses(margins)
        return self._decoding.inverse_temperature * (losses[self.second] - losses[self.first])

    def _leads_with(self, others: Array) -> Array:
        """For each column, the lead if its margin alone were this other one."""
        places = np.arange(len(others))
        return np.concatenate(
            [
                self._leads(np.where(places[:, None] == places[chunk], others[chunk], self.margins))
                for chunk in row_chunks(len(places), len(places))
            ]
        )


def largest(pushes: Array, top: int) -> list[int]:
    """Where the largest in size stand, without those that would print as zero."""
    order = np.argsort(-np.abs(pushes), kind="stable")[:top]
    return order[np.abs(pushes[order]) >= _NEGLIGIBLE].tolist()


def _cell(given: Any, position: int) -> Any:
    value = given.iloc[0, position] if is_frame(given) else given[0, position]
    return value.item() if isinstance(value, np.generic) else value


def _feature(name: str) -> str:
    return name if re.fullmatch(r"feature \d+", name) else repr(name)


def _value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)[:_LONGEST_VALUE]


def _question(line: Line) -> str:
    def named(labels: list[Any]) -> str:
        more = f" or {len(labels) - _MOST_NAMED:,} more" * (len(labels) > _MOST_NAMED)
        return ", ".join(map(repr, labels[:_MOST_NAMED])) + more

    return f"column {line['column'] + 1} says {named(line['for'])}; not {named(line['against'])}"
