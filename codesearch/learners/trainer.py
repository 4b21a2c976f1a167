"""What every learner offers the rest of the toolkit: a trainer, its fits, and a bank."""

import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from codesearch.core import memo, stopping
from codesearch.core.arrays import Array, Rows
from codesearch.core.limits import DEFAULT_MEMORY
from codesearch.core.threads import thread_map
from codesearch.data.features import Features
from codesearch.data.preprocessing import Preprocessor

_BATCH_ENTRIES = 2**17  # columns × rows in one batch of sparse columns


@dataclass(frozen=True)
class TrainingSet:
    """Preprocessed rows, sorted by codeword. One of weight zero is scored, but not learned from."""

    X: Rows
    codewords: Array  # for each sample, its row of the coding matrix
    weights: Array
    n_codewords: int
    preprocessor: Preprocessor | None = None  # says which columns of X are what, before any view

    def __len__(self) -> int:
        return len(self.codewords)

    @property
    def features(self) -> Features:
        """X, as a view gets it."""
        return Features(self.X, self.preprocessor)

    def subset(self, rows: Array) -> "TrainingSet":
        """The given rows, which must be in increasing order."""
        if len(rows) == len(self):
            return self
        return replace(
            self, X=self.X[rows], codewords=self.codewords[rows], weights=self.weights[rows]
        )

    def without(self, is_left_out: Array) -> "TrainingSet":
        """The same rows, with no weight on these."""
        return replace(self, weights=np.where(is_left_out, 0.0, self.weights))


@dataclass(frozen=True)
class Resources:
    """What a trainer may use."""

    n_threads: int = 1
    memory: int = DEFAULT_MEMORY
    # A search trains many columns only to compare them, so its fits may be rougher.
    screening: bool = False
    # A fold's fit only scores its held-out rows, so its margins need fewer digits.
    is_for_fold: bool = False


@dataclass
class Fits:
    """A batch of trained columns. Fit 0 is on all rows, and fit 1 + f is without fold f."""

    signs: Array  # columns × codewords
    outputs: Array  # fits × columns × samples; with no samples unless margins were asked for
    duals: Array  # columns × samples: α of fit 0, or a stand-in's 0 and 1
    models: list[list[Any]]  # for each fit, what `Trainer.bank` needs of each column
    costs: list[float] = field(default_factory=list)  # multiply-adds that each column adds
    converged: bool = True

    @classmethod
    def blank(cls, signs: Array, n_samples: int, folds: Array | None, scored: bool) -> "Fits":
        """Zeroed arrays and empty lists for a trainer to fill."""
        n_fits = 1 if folds is None else int(folds.max()) + 2
        outputs = np.zeros((n_fits, len(signs), n_samples * scored), np.float32)
        return cls(signs, outputs, np.zeros((len(signs), n_samples)), [[] for _ in range(n_fits)])

    def condensed(self) -> tuple[Any, ...]:
        """What `filled` needs to make unscored fits again."""
        places = np.flatnonzero(self.duals)
        return places, self.duals.flat[places], self.models, self.costs, self.converged

    def filled(
        self, places: Array, duals: Array, models: list[Any], costs: list[float], converged: bool
    ) -> "Fits":
        """Blank fits, with what `condensed` gave."""
        self.duals.flat[places] = duals
        return replace(self, models=models, costs=costs, converged=converged)

    @property
    def margins(self) -> Array:
        """Columns × samples, from the fit on all rows."""
        return self.outputs[0]

    def held_out(self, folds: Array) -> Array:
        """Columns × samples, each sample scored by the fit without its fold."""
        return np.take_along_axis(self.outputs, (folds + 1)[None, None], axis=0)[0]


class Bank(Protocol):
    """The trained columns of one model, ready to predict."""

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction; NaN if unknown."""

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""


class Trainer(ABC):
    """Trains any column on one training set. A result depends on the column alone."""

    # "exact" for dual variables, "stand-in" where something else plays their part, or None.
    support: str | None = "exact"
    C = 1.0
    # Multiply-adds for each row that is a support vector of any column.
    vector_cost = 0.0
    # All that decides its fits, but the rows. With it, a resumed run recalls unscored ones.
    recipe: str | None = None

    def __init__(self, data: TrainingSet, resources: Resources) -> None:
        self.data, self.resources = data, resources
        self._sizes = np.bincount(data.codewords, minlength=data.n_codewords)
        # The fits of one model share an allowance of steps, so a hopeless one still ends soon.
        self._n_planned = 1

    @property
    def kappa(self) -> float:
        """κ, the largest K(x, x)."""
        return 1.0

    @abstractmethod
    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        """Train the columns in `signs`, which is columns × codewords.

        `folds` numbers the fold of each row, or is −1 for a row that is never held out.
        `scored` asks for every fit's margins on all rows, also those that a column ignores.
        """

    @abstractmethod
    def bank(self, models: Sequence[Any]) -> Bank:
        """Join trained columns for prediction."""

    def count_rows(self, marked: Array) -> Array:
        """For columns × codewords, how many rows each column's marked codewords have."""
        return marked @ self._sizes

    def plan(self, signs: Array | None) -> None:  # noqa: B027
        """Decide what these columns will share; with None, what any number of them would."""

    def prepare(self, signs: Array | None = None) -> None:  # noqa: B027
        """Plan for these columns too, and compute all that is planned."""

    def borrow(self, other: "Trainer") -> None:  # noqa: B027
        """Take over what a trainer of the same rows has computed, where it would be the same."""

    def train_all(
        self, signs: Array, folds: Array | None = None, scored: bool = True
    ) -> Iterator[Fits]:
        """Train any number of columns on the threads, in batches of bounded size."""
        self._n_planned = len(signs) * (1 if folds is None else int(folds.max()) + 2)
        n_samples = len(self.data)
        mean_size = float(self.count_rows(signs != 0).mean()) if len(signs) else 1.0
        size = int(max(1, min(_BATCH_ENTRIES / n_samples, 4000 / max(mean_size, 1))))
        if self.resources.n_threads > 1:
            size = max(1, min(size, len(signs) // (2 * self.resources.n_threads)))
        batches = [signs[start : start + size] for start in range(0, len(signs), size)]
        keys = [None if scored else self._key(batch, folds) for batch in batches]
        (self.plan if all(map(memo.is_known, keys)) else self.prepare)(signs)

        def train(place: int) -> Fits:
            fit = partial(self.train, batches[place], folds, scored)
            if keys[place] is None:
                return fit()
            kept = memo.remembered(keys[place], lambda: fit().condensed())
            return Fits.blank(batches[place], n_samples, folds, scored).filled(*kept)

        return thread_map(train, range(len(batches)), self.resources.n_threads)

    def _key(self, signs: Array, folds: Array | None) -> str | None:
        if self.recipe is None:
            return None
        return memo.key_of(
            lambda: (self._inputs, signs, folds is None or memo.checksum(folds), self._n_planned)
        )

    @cached_property
    def _inputs(self) -> tuple[Any, ...]:
        arrays = self.data.X, self.data.codewords, self.data.weights
        return self.recipe, self.resources.screening, *map(memo.checksum, arrays)


class RefittingTrainer(Trainer):
    """For learners with no warm start: a fold is one more fit, and a column has its own seed."""

    def __init__(self, data: TrainingSet, resources: Resources, seed: int) -> None:
        super().__init__(data, resources)
        self._seed = seed

    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        fits = Fits.blank(signs, len(self.data), folds, scored)
        for column, codeword_signs in enumerate(signs):
            seed = zlib.crc32(codeword_signs.tobytes(), self._seed) % 2**31
            y = codeword_signs[self.data.codewords]
            members = np.flatnonzero(y * self.data.weights)
            for fit, models in enumerate(fits.models):
                stopping.check()
                rows = members if folds is None or fit == 0 else members[folds[members] != fit - 1]
                models.append(self._fit(rows, y[rows], seed))
                if scored:
                    fits.outputs[fit, column] = self._margins(models[-1], self.data.X)
            self._describe(fits.models[0][-1], members, fits, column)
        return fits

    @abstractmethod
    def _fit(self, rows: Array, y: Array, seed: int) -> Any:
        """A model of these rows and their ±1 labels. One side may have no rows."""

    @abstractmethod
    def _margins(self, model: Any, X: Rows) -> Array:
        """The model's margin on each row."""

    @abstractmethod
    def _describe(self, model: Any, rows: Array, fits: Fits, column: int) -> None:
        """Record the model's duals and cost."""


def warn_unconverged() -> None:
    """The one warning for a fit that stopped at its iteration cap."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        "The solver stopped at its iteration cap, so the fit is approximate. "
        "Scaling the features or a lower C usually cures this.",
        ConvergenceWarning,
        stacklevel=3,
    )
