"""The multiclass classifier that a coding matrix defines."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from codesearch.api.predictor import Predictor
from codesearch.codes.decoders.catalog import check_decoder, check_loss_applies
from codesearch.codes.matrix import CodingMatrix, user_matrix
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.memory import memory_bytes
from codesearch.core.names import BLOCKS, GROUPS
from codesearch.core.seeds import seed_of
from codesearch.core.threads import serial_blas
from codesearch.data.dataset import Dataset
from codesearch.data.preprocessing.column_kinds import USUAL_READING, Reading
from codesearch.data.preprocessing.inputs import as_pandas, is_frame
from codesearch.data.scheme import Scheme, Successors
from codesearch.data.weights import ClassWeight
from codesearch.files.code_tables import read_recoding, read_scheme
from codesearch.learners.catalog import SPECS, spec_of
from codesearch.learners.svm import KernelSVM
from codesearch.learners.trainer import Resources, warn_unconverged
from codesearch.learners.views.catalog import available_views
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.model import Model, with_scorer
from codesearch.objectives.metrics import cost_table
from codesearch.training.dense.designs import FROM_FEATURES
from codesearch.training.dense.fitting import Recipe, fit_model
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.method import Finalist
from codesearch.training.methods import updater_of
from codesearch.training.recoding import recoded
from codesearch.training.routed.fitting import fit_blocks
from codesearch.training.samples import Samples, prepare_samples, surveyed
from codesearch.training.settings import Settings
from codesearch.training.sparse.fitting import fit_sparse
from codesearch.training.updating import Update, Updater

_WITH_OWN_COLUMNS = {BLOCKS: fit_blocks, GROUPS: fit_sparse}
_DROP_IT = "Such a column can spoil the model. Drop it, unless you mean to use it."


@dataclass(eq=False, repr=False)
class ECOCClassifier(Predictor):
    """A multiclass classifier made of one binary learner for each column of a coding matrix.

    X may be an array, a sparse matrix or a DataFrame, or a list of texts. Categories, dates and
    text are encoded, and missing values are filled, inside the model.

    Parameters
    ----------
    estimator : binary classifier or None, default=None
        `KernelSVM`, `LinearSVM`, `HMLSVM` or any scikit-learn classifier. None is `KernelSVM()`.
    code : str, array, DataFrame or callable, default="ovo"
        A design's name, or a matrix of −1, 0 and +1 with a row for each class in sorted order.
        The rows of a DataFrame are matched to the classes by its index. A search's
        `best_estimator_.code` also brings each column's view, and the settings tuned for it.
        Your own `design(X, y, rng)` gets the prepared rows and class indices, and gives a matrix.
        "blocks" is a routed code for many classes or rows, with its own learner and decoder.
        "groups" is a code of sparse linear columns for text, and has its own too.
    decoder : str or callable, default="loss-weighted"
        Also "loss-based", "learned", "lda", "voting", "hamming", "euclidean",
        "attenuated-euclidean" or "laplacian". Your own `decoder(matrix, margins)` turns
        samples × columns into a loss for each sample and codeword.
    loss : str or callable, default="squareplus"
        For the first three decoders. Also "hinge", "linear", "exponential", "logistic",
        "quadratic" or "hamming", or a function of an array of entry × margin.
    views : list of View or None, default=None
        Your own views, if `code` has columns in them.
    encoder : str or None, default=None
        A sentence encoder for the text, as in `ECOCSearch`.
    scheme : str, DataFrame or None, default=None
        The classification, as in `ECOCSearch`.
    scale : bool, default=False
        Standardise the features, as part of the model. `HMLSVM` always does.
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
        For a code of blocks, a SciPy sparse array.
    row_classes_ : ndarray of shape (n_codewords,)
        The label of each codeword. It differs from `classes_` only for a subclass code.
    gamma_factors_ : ndarray of shape (n_columns,)
        What each column multiplies the learner's γ by. Only a search sets any but 1.
    column_views_ : list of str
        Each column's view.
    cost_ : float
        Multiply-adds for one prediction: a mean over rows for `HMLSVM`, and NaN if unknown.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the squared gradients of the columns' margins.
    support_ : ndarray
        For kernel columns: the training rows that are a support vector of any column.
    coef_, intercept_ : ndarray of shape (n_columns, n_features) and (n_columns,)
        For linear columns: their margins are `X @ coef_.T + intercept_`, but for values that
        are clipped as wild. With text features, the numeric ones come first, and then each
        text feature's sorted categories.
    n_features_in_, feature_names_in_
    """

    __module__ = "codesearch"

    estimator: Any = None
    code: Any = "ovo"
    _: KW_ONLY
    decoder: Any = "loss-weighted"
    loss: Any = "squareplus"
    views: Any = None
    encoder: str | None = None
    scheme: Any = None
    scale: bool = False
    class_weight: ClassWeight = None
    costs: Any = None
    memory: int | str | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the columns, then the decoder on held-out rows. `groups` are never split."""
        check_decoder(self.decoder, self.loss)
        check_loss_applies(self.decoder, self.loss)
        spec, is_pairwise = spec_of(self._learner), self._is_pairwise
        samples = prepare_samples(
            X,
            y,
            scale=self.scale or spec.needs_scaling,
            class_weight=self.class_weight,
            sample_weight=sample_weight,
            groups=groups,
            merge=spec.merges_rows,
            pairwise=is_pairwise,
            reading=Reading(not spec.takes_sparse, encoder=self.encoder),
            scheme=read_scheme(self.scheme),
        )
        if is_frame(as_pandas(X)):
            for why in surveyed(
                X, y, sample_weight, None, False, Reading(not spec.takes_sparse)
            ).left_out.values():
                message = f"X has a column that may be no feature, {why}. {_DROP_IT}"
                warnings.warn(message, DataWarning, stacklevel=2)
        self._rows: Samples | LabelledRows | None = None if is_pairwise else samples
        code, costs = self._code_for(samples.labels), cost_table(self.costs, samples.labels)
        resources = Resources(self._n_threads, memory_bytes(self.memory))
        seed = seed_of(self.random_state)
        if isinstance(code, str) and code in _WITH_OWN_COLUMNS:
            own = self.decoder if callable(self.decoder) else None
            self.model_ = _WITH_OWN_COLUMNS[code](samples, costs, own, seed, resources.n_threads)
            return self
        recipe = Recipe(
            self._learner,
            code,
            self.decoder,
            self.loss,
            costs,
            resources,
            seed,
            available_views(self.views),
        )
        with serial_blas():
            model, converged = fit_model(samples, recipe)
        self.model_ = with_scorer(
            model, kernel_columns=samples.distinct.rows if is_pairwise else None
        )
        if not converged:
            warn_unconverged()
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        old: Any = None,
        override: bool = False,
    ) -> Self:
        """Learn more rows, and any new classes among them, with the same views and settings.

        A loaded or unpickled model may lack the rows that it has learned. Give those as
        `old=(X, y)`, or `old=(X, y, sample_weight, groups)`. `classes` is not needed.
        With `override`, a new row's label replaces that of all its earlier copies.
        """
        if not hasattr(self, "model_"):
            return self.fit(X, y, sample_weight=sample_weight, groups=groups)
        self._update(Dataset(self._matched(X), y, groups, weights=sample_weight), old, override)
        return self

    def recode(self, successors: Any = None, *, scheme: Any = None, old: Any = None) -> Self:
        """Move to a new edition of the classification, with the same settings.

        `successors` maps an old code to a new one, to a list, or to None if it is retired. It may
        be a path or a data frame with the columns old and new. `old` is as for `partial_fit`.
        """
        check_is_fitted(self, "model_")
        updater = self._updater()
        updater.needs_old_rows(self.model_)  # It refuses a model that cannot learn more.
        has_rows = old is not None or getattr(self, "_rows", None) is not None
        old = (None if has_rows else updater.kept_rows(self.model_)) or self._learned(old)
        self._recode(
            {} if successors is None else read_recoding(successors), read_scheme(scheme), old
        )
        return self

    def _recode(
        self, successors: Successors, scheme: Scheme | None, old: LabelledRows
    ) -> LabelledRows:
        self.model_, self._rows = recoded(self.model_, old, successors, scheme, self._updater())
        self.scheme = profile_of(self.model_).scheme
        if not (isinstance(self.code, str) or callable(self.code)):
            self.code = self.model_.scorer.parameters["code"]
        return self._rows

    def _updater(self) -> Updater:
        resources = Resources(self._n_threads, memory_bytes(self.memory))
        return updater_of(self.model_)(
            self._learner, self.class_weight, resources, seed_of(self.random_state)
        )

    def _learned(self, old: Any) -> LabelledRows:
        """The rows that are given, or else those that this process still has."""
        if (rows := getattr(self, "_rows", None) if old is None else old) is None:
            raise InputError(
                "A loaded model of this kind lacks the rows that it has learned, and needs them "
                "to learn more. Give them as old=(X, y)."
            )
        if isinstance(rows, Samples | LabelledRows):
            return LabelledRows.behind(rows) if isinstance(rows, Samples) else rows
        if not (isinstance(old, tuple) and 2 <= len(old) <= 4):
            raise InputError("old must be (X, y), or (X, y, sample_weight, groups).")
        return _old_rows(self.model_, *old)

    def _update(self, given: Dataset, old: Any, override: bool) -> Update:
        model, updater = self.model_, self._updater()
        if updater.needs_old_rows(model) or old is not None:
            old = self._learned(old)
        update = updater.update(model, old, given, override)
        self.model_, self._rows = update.model, update.learned
        self._inspected(given.X)
        is_given = not (isinstance(self.code, str) or callable(self.code))
        if is_given and len(self.classes_) > len(model.labels):  # A refit needs every codeword.
            self.code = update.model.scorer.parameters["code"]
        return update

    def column_margins(self, X: Any) -> Array:
        """Each column's output, as samples × columns."""
        X = self._matched(X)
        scorer = self.model_.scorer.as_dense("column_margins")
        parts = self.model_.each_chunk(X, lambda _, rows: scorer.margins(rows).T, self._n_threads)
        return np.concatenate(list(parts))

    def class_losses(self, X: Any) -> Array:
        """The decoder's loss for each class, as samples × classes. The smallest is the best."""
        X = self._matched(X)
        return self.model_.table(X, lambda answers: answers.losses, self._n_threads)

    @property
    def code_matrix_(self) -> Any:
        return self.model_.scorer.code.entries

    @property
    def row_classes_(self) -> Array:
        return self.model_.row_labels

    @property
    def gamma_factors_(self) -> Array:
        return self.model_.scorer.gamma_factors

    @property
    def column_views_(self) -> list[str]:
        return self.model_.scorer.column_views

    @property
    def cost_(self) -> float:
        return self.model_.scorer.cost

    def _code_for(self, labels: Array) -> Any:
        if isinstance(self.code, str) and self.code in _WITH_OWN_COLUMNS:
            if self.estimator is not None:
                raise InputError(f"The code {self.code!r} has its own columns. Give no estimator.")
            return self.code
        if len(labels) > MAX_DENSE_CLASSES:
            raise InputError(
                f"{len(labels):,} classes are too many for this code; the limit is "
                f'{MAX_DENSE_CLASSES:,}. Use code="{BLOCKS}", or ECOCSearch.'
            )
        if not (isinstance(self.code, str) or callable(self.code)):
            return user_matrix(self.code, labels)
        if self._is_pairwise and self.code in FROM_FEATURES:
            raise InputError(
                f"The {self.code} design needs features, not a precomputed kernel. Use another."
            )
        return self.code

    @property
    def _learner(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        searched = isinstance(self.code, CodingMatrix) and self.code.column_configs[0].learner
        return SPECS[searched].estimator() if searched else KernelSVM()

    @property
    def _is_pairwise(self) -> bool:
        return self.__sklearn_tags__().input_tags.pairwise

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("_rows", None)  # Training rows stay in this process.
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        if hasattr(self._learner, "__sklearn_tags__"):
            inner = get_tags(self._learner).input_tags
            tags.input_tags.sparse, tags.input_tags.pairwise = inner.sparse, inner.pairwise
        return tags


def _old_rows(
    model: Model, X: Any, y: Any, weights: Any = None, groups: Any = None
) -> LabelledRows:
    """With the groups that a search found in them, if the model had any."""
    histograms = profile_of(model).histograms
    if groups is None and histograms and histograms.group_size > 1:
        groups = surveyed(X, y, weights, (), True, USUAL_READING).groups
    return LabelledRows.of(model, X, y, weights, groups)


def classifier_of(model: Model, estimator: Any, **parameters: Any) -> ECOCClassifier:
    """A fitted classifier that holds the model. The parameters are those that a refit needs."""
    known = model.scorer.parameters
    known["scheme"] = model.profile.scheme if model.profile else None
    known["encoder"] = next(
        (
            getattr(one, "source", None)
            for one in model.preprocessor.derived
            if one.kind == "encoded"
        ),
        None,
    )
    classifier = ECOCClassifier(estimator, costs=model.scorer.costs, **known | parameters)
    classifier.model_ = model
    return classifier


def fitted_classifier(finalist: Finalist, settings: Settings) -> ECOCClassifier:
    """The classifier of a run's finalist."""
    assert finalist.model is not None
    same = {name: getattr(settings, name) for name in ("scale", "memory", "n_jobs", "random_state")}
    return classifier_of(
        finalist.model, finalist.estimator, class_weight=settings.class_weights, **same
    )
