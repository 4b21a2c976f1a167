"""The multiclass classifier that a coding matrix defines."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from codesearch.codes.matrix import CodingMatrix, user_matrix
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_LDA_COLUMNS
from codesearch.core.memory import memory_bytes
from codesearch.core.names import DECODERS
from codesearch.core.seeds import seed_of
from codesearch.core.threads import serial_blas, thread_count, thread_map
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.data.weights import ClassWeight
from codesearch.decoders.calibration import calibrated
from codesearch.decoders.costs import cost_table
from codesearch.decoders.decoder import Decoder, choice_losses
from codesearch.decoders.losses import LOSSES
from codesearch.learners.registry import is_native, trainer_for
from codesearch.learners.svm import KernelSVM
from codesearch.learners.trainer import Bank, Resources, Trainer, TrainingSet, warn_unconverged
from codesearch.model.designs import FROM_FEATURES, Designer
from codesearch.model.samples import Samples, prepare_samples
from codesearch.model.training import Support, decoder_folds, train_code

_CHUNK_ENTRIES = 2**20  # samples × columns in one chunk of a prediction


class ECOCClassifier(ClassifierMixin, BaseEstimator):
    """A multiclass classifier made of one binary learner for each column of a coding matrix.

    X may be an array, a sparse matrix or a DataFrame. Text features are encoded and missing
    values are filled inside the model.

    Parameters
    ----------
    estimator : binary classifier or None, default=None
        `KernelSVM`, `LinearSVM`, `HMLSVM` or any scikit-learn classifier. None is `KernelSVM()`.
    code : str, array or DataFrame, default="ovo"
        A design's name, or a matrix of −1, 0 and +1 with a row for each class in sorted order.
        The rows of a DataFrame are matched to the classes by its index.
    decoder : str, default="loss-weighted"
        Also "loss-based", "learned", "lda", "voting", "hamming", "euclidean",
        "attenuated-euclidean" or "laplacian".
    loss : str, default="squareplus"
        For the first three decoders. Also "hinge", "linear", "exponential", "logistic",
        "quadratic" or "hamming".
    scale : bool, default=False
        Standardise the features, as part of the model.
    class_weight : dict, "balanced" or None, default=None
    costs : array, DataFrame or None, default=None
        `costs[true, answer]`. With it, `predict` gives the answer of least expected cost.
    memory : int, str or None, default=None
        The bound on the Gram matrix and the caches: bytes, or text such as "2GB". None is 1 GB.
    n_jobs : int or None, default=None
        Threads. The result does not depend on it.
    random_state : int, generator or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    code_matrix_ : ndarray of shape (n_codewords, n_columns)
    row_classes_ : ndarray of shape (n_codewords,)
        The label of each codeword. It differs from `classes_` only for a subclass code.
    gamma_factors_ : ndarray of shape (n_columns,)
        What each column multiplies the learner's γ by. Only a search sets any but 1.
    cost_ : float
        Multiply-adds for one prediction. NaN for a learner whose cost is unknown.
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        estimator: Any = None,
        code: Any = "ovo",
        *,
        decoder: str = "loss-weighted",
        loss: str = "squareplus",
        scale: bool = False,
        class_weight: ClassWeight = None,
        costs: Any = None,
        memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.code = code
        self.decoder = decoder
        self.loss = loss
        self.scale = scale
        self.class_weight = class_weight
        self.costs = costs
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the columns, then the decoder on held-out rows. `groups` are never split."""
        check_choice("decoder", self.decoder, DECODERS)
        check_choice("loss", self.loss, LOSSES)
        samples = prepare_samples(
            X, y, scale=self.scale, class_weight=self.class_weight, sample_weight=sample_weight,
            groups=groups, merge=is_native(self._learner), pairwise=self._is_pairwise,
        )  # fmt: skip
        with serial_blas():
            if not self._fit_samples(samples):
                warn_unconverged()
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        winners = self._by_chunk(X, lambda margins: np.argmin(self._choice_losses(margins), axis=0))
        return self.classes_[winners]

    def decision_function(self, X: Any) -> Array:
        """A score for each class, the largest being the prediction; 1-D for two classes."""
        scores = -self._by_chunk(X, self._choice_losses)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. Without `costs`, the largest is the prediction."""
        return self._by_chunk(X, lambda f: self._decoder.probabilities(self._decoder.losses(f)))

    def column_margins(self, X: Any) -> Array:
        """Each column's output, as samples × columns."""
        return self._by_chunk(X, lambda margins: margins)

    def class_losses(self, X: Any) -> Array:
        """The decoder's loss for each class, as samples × classes. The smallest is the best."""
        return self._by_chunk(X, lambda margins: self._decoder.losses(margins))

    def _fit_samples(self, samples: Samples) -> bool:
        """Fit on prepared rows, and say whether every column converged."""
        seed, costs = seed_of(self.random_state), cost_table(self.costs, samples.labels)
        resources = Resources(thread_count(self.n_jobs), memory_bytes(self.memory))
        designer = Designer(
            samples.data, lambda data: self._new_trainer(data, resources, seed), seed
        )
        code = self._coding_matrix(samples.labels, designer)
        n_columns = code.entries.shape[1]
        if self.decoder == "lda" and n_columns > MAX_LDA_COLUMNS:
            raise InputError(
                f"The lda decoder takes at most {MAX_LDA_COLUMNS:,} columns, and this code has "
                f"{n_columns:,}. Use a shorter code or another decoder."
            )
        folds = decoder_folds(samples.data.codewords, n_columns, self.decoder, samples.groups, seed)
        trained = train_code(designer, code, folds, "Training the model")
        decoder, _ = calibrated(Decoder(code, self.decoder, self.loss), trained.held_out)
        support = trained.support and trained.support.for_given_rows(samples.distinct)
        self._assemble(samples.labels, samples.preprocessor, trained.bank, decoder, costs, support)
        self._kernel_columns = samples.distinct.rows if self._is_pairwise else None
        return trained.converged

    def _new_trainer(self, data: TrainingSet, resources: Resources, seed: int) -> Trainer:
        return trainer_for(self._learner, data, resources, seed)

    def _assemble(
        self, labels: Array, preprocessor: Preprocessor, bank: Bank, decoder: Decoder,
        costs: Array | None, support: Support | None,
    ) -> None:  # fmt: skip
        self._preprocessor, self._bank, self._decoder = preprocessor, bank, decoder
        self._costs, self._support = costs, support
        self._kernel_columns = None
        self._layout: dict[str, Any] | None = None  # of the file that it was trained from
        self.classes_, self.n_features_in_ = labels, preprocessor.n_features_in
        self.code_matrix_ = decoder.code.entries
        self.row_classes_ = labels[decoder.code.row_classes]
        factors = decoder.code.gamma_factors
        self.gamma_factors_ = np.ones(self.code_matrix_.shape[1]) if factors is None else factors
        self.cost_ = bank.cost + decoder.cost
        self.__dict__.pop("feature_names_in_", None)
        if preprocessor.feature_names is not None:
            self.feature_names_in_ = np.array(preprocessor.feature_names, dtype=object)

    def _coding_matrix(self, labels: Array, designer: Designer) -> CodingMatrix:
        if not isinstance(self.code, str):
            return user_matrix(self.code, labels)
        if self._is_pairwise and self.code in FROM_FEATURES:
            raise InputError(
                f"The {self.code} design needs features, not a precomputed kernel. Use another."
            )
        return designer.design(self.code)

    def _choice_losses(self, margins: Array) -> Array:
        return choice_losses(self._decoder, self._decoder.losses(margins), self._costs)

    def _by_chunk(self, X: Any, result: Callable[[Array], Array]) -> Array:
        """Apply `result` to the margins of a bounded number of rows at a time."""
        X = self._checked(X, type(self).__name__)
        size = int(np.clip(_CHUNK_ENTRIES // max(self.code_matrix_.shape), 256, 4096))

        def chunk(start: int) -> Array:
            rows = X.iloc[start : start + size] if is_frame(X) else X[start : start + size]
            rows = self._preprocessor.transform(rows)
            if self._kernel_columns is not None:
                rows = rows[:, self._kernel_columns]
            return result(self._bank.margins(rows)).T

        if X.shape[0] < 64:
            return chunk(0)
        with serial_blas():
            starts = range(0, X.shape[0], size)
            return np.concatenate(list(thread_map(chunk, starts, thread_count(self.n_jobs))))

    def _checked(self, X: Any, asker: str) -> Any:
        if not hasattr(self, "_bank"):
            check_is_fitted(self, "_bank")
        X = self._preprocessor.matched(X, asker)
        if X.shape[0] == 0:
            raise InputError("X has 0 samples. Give at least one row to predict.")
        return X

    @property
    def _learner(self) -> Any:
        return KernelSVM() if self.estimator is None else self.estimator

    @property
    def _is_pairwise(self) -> bool:
        return self.__sklearn_tags__().input_tags.pairwise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        if hasattr(self._learner, "__sklearn_tags__"):
            inner = get_tags(self._learner).input_tags
            tags.input_tags.sparse, tags.input_tags.pairwise = inner.sparse, inner.pairwise
        return tags
