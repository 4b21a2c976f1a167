"""The search as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from codesearch.core.arrays import Array
from codesearch.core.seeds import seed_of
from codesearch.data.weights import ClassWeight
from codesearch.learners.registry import is_native
from codesearch.model.samples import prepare_samples
from codesearch.search.loop import Callback
from codesearch.selection.pipeline import Run
from codesearch.selection.settings import Settings


class ECOCSearch(ClassifierMixin, BaseEstimator):
    """Searches for a coding matrix, compares it with the classical ones, and fits the winner.

    After Ctrl-C, or an error in the objective, `fit` sets the attributes from the best matrix
    so far, and then raises.

    Parameters
    ----------
    learner : str or classifier, default="rbf"
        "rbf", "linear", "poly", "hmlsvm", "auto" (linear, HMLSVM and RBF compete), or any
        scikit-learn classifier, which is used as it is.
    n_columns : int or None, default=None
        The exact length of the code. None searches the length too.
    max_columns : int or None, default=None
    max_cost : float or None, default=None
        A hard limit on the multiply-adds of one prediction.
    objective : str, callable or tuple of callables, default="stability"
        "stability", "holdout", "literal", or a function from a `Candidate` to a number, lower
        being better. A tuple asks for a front. Your own objective, or "literal", has the last
        word; otherwise a classical code wins where it does better on unseen rows.
    weights : dict or None, default=None
        Of a built-in objective's terms: "error", "distance" and "delta".
    metric : {"error", "balanced", "f1", "log-loss"}, default="error"
        "balanced" also balances the class weights, unless `class_weight` is given.
    costs : array, DataFrame or None, default=None
        `costs[true, answer]`. It steers the search, the final choice and each prediction.
    class_weight : dict, "balanced" or None, default=None
    C, gamma : float or None, default=None
        None chooses by cross-validation. γ applies to the scaled features.
    scale : bool, default=True
        Standardise the features, as part of the model.
    method : {"hybrid", "local", "genetic", "random"}, default="hybrid"
    max_evaluations : int or None, default=None
        Distinct matrices to score. None stops when the gains do, or at a budget set by the data.
    max_time : float or None, default=None
        Seconds for all but the final fit. This alone can make one seed give two results.
    pareto : bool, default=False
        Search the trade-off between the objective and the cost, into `front_`.
    subclasses : bool, default=False
        Give several codewords to a class that the columns cannot separate.
    start_from : ECOCClassifier, DataFrame, array or None, default=None
        An earlier matrix. Where its rows have names, the classes may have changed since.
    callbacks : sequence of callables, default=()
        Each gets a `Generation`, and stops the search by returning True.
    memory, n_jobs, random_state
        As in `ECOCClassifier`.

    Attributes
    ----------
    best_estimator_ : ECOCClassifier
        The winner, fitted on all rows.
    best_matrix_ : ndarray
        Its coding matrix.
    best_code_ : str
        "searched", or the name of the classical design that won.
    searched_matrix_ : ndarray
        The search's best, whether or not it won.
    history_ : list of dict
        One for each generation. Its "best_score" was optimised, and is no estimate of error.
    comparison_ : list of dict
        The winner and its rivals, scored on rows that the search did not see.
    front_ : list of dict
        The same figures for each point of a front, with its "estimator".
    classes_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        learner: Any = "rbf",
        *,
        n_columns: int | None = None,
        max_columns: int | None = None,
        max_cost: float | None = None,
        objective: Any = "stability",
        weights: Mapping[str, float] | None = None,
        metric: str = "error",
        costs: Any = None,
        class_weight: ClassWeight = None,
        C: float | None = None,
        gamma: float | None = None,
        scale: bool = True,
        method: str = "hybrid",
        max_evaluations: int | None = None,
        max_time: float | None = None,
        pareto: bool = False,
        subclasses: bool = False,
        start_from: Any = None,
        callbacks: Sequence[Callback] = (),
        memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.n_columns = n_columns
        self.max_columns = max_columns
        self.max_cost = max_cost
        self.objective = objective
        self.weights = weights
        self.metric = metric
        self.costs = costs
        self.class_weight = class_weight
        self.C = C
        self.gamma = gamma
        self.scale = scale
        self.method = method
        self.max_evaluations = max_evaluations
        self.max_time = max_time
        self.pareto = pareto
        self.subclasses = subclasses
        self.start_from = start_from
        self.callbacks = callbacks
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search on X and y. Rows of one of the `groups` stay on one side of every split."""
        result = self._prepared(X, y, groups).result()
        self.best_estimator_, self.best_matrix_ = result.model, result.model.code_matrix_
        self.best_code_, self.searched_matrix_ = result.code, result.searched_matrix
        self.history_ = result.history
        self.comparison_ = [rated.figures for rated in result.comparison]
        self.front_ = [rated.figures | {"estimator": rated.model} for rated in result.front]
        self.classes_, self.n_features_in_ = result.model.classes_, result.model.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(result.model, "feature_names_in_"):
            self.feature_names_in_ = result.model.feature_names_in_
        if result.failure is not None:
            raise result.failure
        return self

    def predict(self, X: Any) -> Array:
        """The winner's label for each row."""
        return self._winner(X).predict(X)

    def predict_proba(self, X: Any) -> Array:
        """The winner's probability of each class."""
        return self._winner(X).predict_proba(X)

    def decision_function(self, X: Any) -> Array:
        """The winner's score for each class."""
        return self._winner(X).decision_function(X)

    def _settings(self) -> Settings:
        given = self.get_params(deep=False) | {"random_state": seed_of(self.random_state)}
        if self.metric == "balanced" and self.class_weight is None:
            given["class_weight"] = "balanced"
        return Settings(**given)

    def _prepared(self, X: Any, y: Any, groups: Any = None) -> Run:
        """Check everything that can be checked before the work starts."""
        settings = self._settings()
        samples = prepare_samples(
            X, y, scale=self.scale, class_weight=settings.class_weight, groups=groups,
            merge=isinstance(self.learner, str) or is_native(self.learner),
        )  # fmt: skip
        return Run(samples, settings)

    def _winner(self, X: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        self.best_estimator_._checked(X, type(self).__name__)
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        if isinstance(self.learner, str):
            tags.input_tags.sparse = self.learner != "hmlsvm"
        elif hasattr(self.learner, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.learner).input_tags.sparse
        return tags
