"""A user's own measure, as a loss: how far it falls short of its value for perfect answers."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.model.answers import Answers, ShortlistAnswers

MOST_TUNING_ROWS = 4000
_BLOCKS = 20  # of the jackknife
_STEPS, _MOST_CLASSES = (1.0, 1.0, 1.0, 0.5), 30  # of log-odds; that get an offset of their own
_LEANS = -0.5, 0.25, 0.5, 0.75, 1.0, 1.5  # towards the rare classes
_NOTABLE_GAIN = 0.02

AnswersOf = Callable[[Array], Answers]  # for some of the rows, by their places


class _Replay(ClassifierMixin, BaseEstimator):
    """Gives a scorer the held-out answers, as if it were a fitted model."""

    def __init__(self, labels: Array, answers: Answers) -> None:
        self.labels = self.classes_ = labels
        self.answers = answers

    def predict(self, X: Any) -> Array:
        return self.labels[self.answers.predicted]

    def predict_proba(self, X: Any) -> Array:
        return self.answers.probabilities


@dataclass(frozen=True, eq=False)
class OwnMetric:
    """`given` is a scorer or its name, or a function of the true and the predicted labels."""

    given: Any
    labels: Array

    @cached_property
    def name(self) -> str:
        """The scorer's, or its function's."""
        function = getattr(self.given, "_score_func", getattr(self.given, "func", self.given))
        return self.given if isinstance(self.given, str) else getattr(function, "__name__", "own")

    @cached_property
    def title(self) -> str:
        """The quotes tell it from a built-in metric."""
        sign, perfect = self._sign, self._perfect(np.arange(len(self.labels)))
        if abs(perfect) < 1e-9:
            return f"{'-' * (sign < 0 and not self._is_negated)}'{self.name}'"
        return f"1 - '{self.name}'" if np.isclose(perfect, -sign) else f"shortfall in '{self.name}'"

    def value(self, classes: Array, answers: Answers, weights: Array) -> float:
        """As the user's function gives it. It gets the weights only where they differ."""
        stopping.check()
        y, extra = self.labels[classes], {"sample_weight": weights} if np.ptp(weights) else {}
        try:
            with warnings.catch_warnings(action="ignore"):
                if not self._takes_weights:
                    extra = {}
                if self._is_scorer:
                    rows = np.arange(len(y))[:, None]
                    return float(self._function(_Replay(self.labels, answers), rows, y, **extra))
                return float(self._function(y, self.labels[answers.predicted], **extra))
        except Exception as error:
            raise InputError(
                f"The metric {self.name!r} raised {type(error).__name__}: {error}\nGive a function "
                "of (y_true, y_pred), or a scorer, that returns one number for any of the rows. "
                "One that needs probabilities must be told all the labels."
            ) from error

    def loss(self, classes: Array, answers: Answers, weights: Array) -> float:
        """0 for perfect answers."""
        return self._sign * (
            self.value(classes, answers, weights) - self._perfect(classes, weights)
        )

    def loss_of_constant(self, classes: Array, answer: int) -> float:
        """Of always giving one class."""
        return self.loss(classes, self._sure(np.full(len(classes), answer)), np.ones(len(classes)))

    def row_losses(
        self, classes: Array, answers_of: AnswersOf, weights: Array, groups: Array | None
    ) -> Array:
        """Their weighted mean is the loss, and their spread gives its jackknife error."""
        places = np.arange(len(classes))
        units = places if groups is None else np.unique(groups, return_inverse=True)[1]
        blocks, whole = units % _BLOCKS, self.loss(classes, answers_of(places), weights)
        if not (count := int(blocks.max())):
            return np.full(len(classes), whole)
        others = (places[blocks != block] for block in range(count + 1))
        without = np.array(
            [self.value(classes[one], answers_of(one), weights[one]) for one in others]
        )
        influences = self._sign * count * np.nan_to_num(np.nanmean(without) - without)
        # A block's units all get its influence, and will be taken for independent.
        losses = (influences * np.sqrt(np.bincount(np.unique(units) % _BLOCKS)))[blocks]
        return whole + losses - np.average(losses, weights=weights)

    def best_offsets(
        self, classes: Array, leaning: Callable[[Array, Array], Answers], weights: Array
    ) -> Array:
        """For each class's log-odds. `leaning` takes those, and the places of some rows.

        A step must not hurt on either half of the rows, so that few are taken by luck.
        """
        n_classes, rows = len(self.labels), np.arange(len(classes))
        offsets, halves = np.zeros(n_classes), (rows[::2], rows[1::2])
        if len(rows) < 2:
            return offsets

        def losses_of(tried: Array) -> Array:
            values = [self.value(classes[one], leaning(tried, one), weights[one]) for one in halves]
            return self._sign * (np.array(values) - perfect)

        perfect = [self._perfect(classes[one], weights[one]) for one in halves]
        lowest, predicted = losses_of(offsets), leaning(offsets, rows).predicted
        rarities = -np.log(np.bincount(classes, minlength=n_classes) + 1)
        mistakes = np.bincount(
            np.r_[classes, predicted][np.tile(classes != predicted, 2)], minlength=n_classes
        )
        order = np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES]
        choices = [np.outer(_LEANS, rarities - rarities.mean())]
        choices += [
            np.outer([step, -step], np.arange(n_classes) == one) for step in _STEPS for one in order
        ]
        for changes in choices:
            start = offsets
            for change in changes:
                losses = losses_of(start + change)
                if (losses <= lowest).all() and losses.sum() < (1 - _NOTABLE_GAIN) * lowest.sum():
                    offsets, lowest = start + change, losses
        return offsets

    @cached_property
    def _function(self) -> Any:
        return get_scorer(self.given) if isinstance(self.given, str) else self.given

    @cached_property
    def _is_scorer(self) -> bool:
        """It takes (estimator, X, y)."""
        parameters = inspect.signature(self._function).parameters.values()
        return (
            sum(
                one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD
                for one in parameters
            )
            == 3
        )

    @cached_property
    def _takes_weights(self) -> bool:
        function = getattr(self._function, "_score_func", self._function)
        return "sample_weight" in inspect.signature(function).parameters

    @property
    def _is_negated(self) -> bool:
        """As `make_scorer` makes one of a loss."""
        return not isinstance(self.given, str) and getattr(self.given, "_sign", 1) < 0

    @cached_property
    def _sign(self) -> int:
        """1 if lower is better, as wrong answers show."""
        if self._is_scorer:
            return -1
        classes = np.tile(np.arange(len(self.labels)), 2)
        wrong = self._sure((classes + np.repeat([1, -1], len(self.labels))) % len(self.labels))
        gap = self.value(classes, wrong, np.ones(len(classes))) - self._perfect(classes)
        if not abs(gap) > 0:
            raise InputError(
                f"The metric {self.name!r} does not tell right answers from wrong ones, so it is "
                "unclear whether more is better. Wrap it in scikit-learn's make_scorer."
            )
        return 1 if gap > 0 else -1

    def _perfect(self, classes: Array, weights: Array | None = None) -> float:
        weights = np.ones(len(classes)) if weights is None else weights
        return self.value(classes, self._sure(classes), weights)

    def _sure(self, answers: Array) -> Answers:
        odds = np.tile([1.0, 0.0], (len(answers), 1))
        return ShortlistAnswers(answers[:, None], odds, len(self.labels))
