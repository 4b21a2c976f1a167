"""A model's answers on labelled rows, from which every figure and threshold is made."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.answers import Answers
from codesearch.model.decisions.track_record import UNKNOWN_CLASS, TrackRecord
from codesearch.model.hierarchy import Hierarchy

_MOST = 10
_ODDS = 3  # of another class against a row's label
_TOP = 5


def suspects_among(
    rows: Array, own: Array, likelihoods: Array, likeliest: Array, highest: Array
) -> list[dict[str, Any]]:
    """From each row's number, its label and the likeliest one, and the probabilities of both."""
    order = np.flatnonzero(highest > _ODDS * likelihoods)
    order = order[np.argsort(likelihoods[order], kind="stable")]
    order = order[np.sort(np.unique(rows[order], return_index=True)[1])]  # Copies count once.
    return [
        {"row": int(rows[at]), "label": str(own[at]), "predicted": str(likeliest[at])}
        | {"label_probability": float(likelihoods[at])}
        for at in order[:_MOST]
    ]


@dataclass(frozen=True)
class Verdicts:
    """One for each row, whether it was held out or comes from a test file."""

    classes: Array
    predicted: Array
    confidences: Array  # the probability of the answer
    likelihoods: Array  # that of the row's own class
    likeliest: Array  # With costs, it need not be the answer.
    highest: Array
    kinds: Array
    is_in_top: Array  # whether the row's class is among the five likeliest

    # Rows × a scheme's upper levels × (confidence, likelihood, is right, is in the top five).
    levels: Array

    @classmethod
    def of(cls, answers: Answers, classes: Array, is_unknown: Array, kinds: Array) -> "Verdicts":
        """A row whose class counts as unknown is wrong, even if these answers could name it."""
        predicted, (named, odds) = answers.predicted, answers.top(_TOP)
        other = np.where(named[:, 0] == classes, named[:, :2][:, -1], named[:, 0])
        confidences = answers.probability_of(predicted)
        predicted = np.where(is_unknown & (predicted == classes), other, predicted)
        own = np.where(is_unknown, UNKNOWN_CLASS, answers.probability_of(classes * ~is_unknown))
        is_in_top = (named == classes[:, None]).any(axis=1) & ~is_unknown
        rest = named[:, 0], odds[:, 0], kinds, is_in_top, np.zeros((len(classes), 0, 4))
        return cls(classes, predicted, confidences, own, *rest)

    def with_levels(
        self, answers: Answers, hierarchy: Hierarchy | None, nodes: Array | None = None
    ) -> "Verdicts":
        """`nodes` are the rows' codes in the scheme, if some of them are no classes."""
        if not (hierarchy and hierarchy.upper_levels):
            return self
        nodes = hierarchy.nodes[self.classes] if nodes is None else nodes
        table = np.empty((len(nodes), len(hierarchy.upper_levels), 4))
        # What is held out as an unknown class must not speak for its own groups.
        is_hidden = ~self.is_known & (self.classes < len(hierarchy.nodes))
        parts = [(~is_hidden, answers)]
        if len(hidden := np.flatnonzero(is_hidden)):
            others = np.arange(len(hierarchy.nodes)) != self.classes[hidden, None]
            parts.append((is_hidden, answers[hidden].within(others)))
            parts[0] = ~is_hidden, answers[np.flatnonzero(~is_hidden)]
        for rows, own in (part for part in parts if part[0].any()):
            for at, level in enumerate(hierarchy.upper_levels):
                true = hierarchy.scheme.paths[nodes[rows], at]
                places = np.searchsorted(level.nodes, true).clip(max=len(level.nodes) - 1)
                is_new = (level.nodes[places] != true) | (nodes[rows] < 0)
                found = Verdicts.of(level.answers(own), places, is_new, self.kinds[rows])
                is_right = found.is_right & ~is_new
                table[rows, at] = np.c_[
                    found.confidences, found.likelihoods, is_right, found.is_in_top
                ]
        return replace(self, levels=table)

    def level_figures(self, weights: Array | None = None) -> list[dict[str, Any]]:
        """The error and that of the top five at each level, from the top."""
        hits = np.hstack([self.levels[:, :, 2:], np.c_[self.is_right, self.is_in_top][:, None]])
        return [
            {"level": number, "error": error, "top_five_error": missed}
            for number, (error, missed) in enumerate(np.average(1 - hits, 0, weights).tolist(), 1)
        ]

    @classmethod
    def joined(cls, parts: Iterable["Verdicts"]) -> "Verdicts":
        """Of several chunks of rows."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __getitem__(self, some: Array) -> "Verdicts":
        return Verdicts(*(getattr(self, one.name)[some] for one in fields(self)))

    @property
    def is_right(self) -> Array:
        """For each row."""
        return self.predicted == self.classes

    @property
    def is_known(self) -> Array:
        """Whether the model had each row's class."""
        return self.likelihoods != UNKNOWN_CLASS

    def record(
        self, weights: Array | float = 1.0, groups: Array | None = None, counts: Array | float = 1.0
    ) -> TrackRecord:
        """What thresholds need of them."""
        ones = np.ones(len(self.classes))
        groups = np.arange(len(ones)) if groups is None else groups
        answers = self.confidences, self.likelihoods, self.is_right
        return TrackRecord(
            *answers, weights * ones, groups, counts * ones, self.kinds, self.levels[:, :, :3]
        )

    def suspects(self, rows: Array, labels: Array) -> list[dict[str, Any]]:
        """The rows, which have these numbers, that are most likely to be mislabelled."""
        own = self[self.is_known]
        doubts = own.likelihoods, labels[own.likeliest], own.highest
        return suspects_among(rows[self.is_known], labels[own.classes], *doubts)
