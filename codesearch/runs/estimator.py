"""The search as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from codesearch import old_pickles
from codesearch.core.errors import InputError
from codesearch.core.seeds import seed_of
from codesearch.data.readers import Dataset
from codesearch.data.weights import ClassWeight
from codesearch.distillation.student_finalists import run_with_students
from codesearch.learners.registry import SPECS
from codesearch.model.predictor import Predictor
from codesearch.report import terminal
from codesearch.report.display import showing_progress
from codesearch.runs.inputs import matrix_input
from codesearch.runs.options import RunOptions
from codesearch.runs.record import fit_record, importances_of
from codesearch.search.loop import Callback
from codesearch.selection.preparation import prepare_run
from codesearch.selection.settings import Settings


class ECOCSearch(Predictor):
    """Searches for a coding matrix, compares it with the classical ones, and fits the winner.

    After Ctrl-C, or an error in the objective, `fit` sets the attributes from the best matrix
    so far, and then raises.

    Parameters
    ----------
    learner : str, classifier or None, default=None
        "kernel", "rbf", "linear", "poly", "hmlsvm", "auto" (linear, HMLSVM and kernel compete),
        or any scikit-learn classifier, which is used as it is. None is "kernel"; but "rbf" with
        a given `gamma`, "auto" under a cost or size limit, and "linear" on data too large for
        kernels.
    views : str, sequence of str and View, or None, default=None
        "auto", "none", or some of "standard", "weighted", "whitened" and "ranked". None is
        "auto" for the kernel and HMLSVM learners, unless `gamma` or `scale=False` is given.
        A list may hold your own.
    n_columns : int or None, default=None
        The exact length of the code. None searches the length too.
    max_columns : int or None, default=None
    max_cost : float or None, default=None
        A limit on the multiply-adds of one prediction: on their mean over rows for HMLSVM.
    max_size : int, str or None, default=None
        A limit on the exported model's data: bytes, or text such as "16KB".
    int8 : bool, default=False
        Round the weights to bytes. The size, the scores and the predictions are that model's.
    refit : bool, default=True
        Let columns compete that are refitted together with their decoder, taught by a
        kernel model: with "linear" or "auto"; with no learner named, under a limit or on a
        front; and as prototypes for "kernel" and "rbf" under a limit.
    objective : str, callable or tuple of callables, default="stability"
        "stability", "holdout", "literal", or a function from a `Candidate` to a number, lower
        being better. A tuple asks for a front. Your own objective, or "literal", has the last
        word; otherwise a classical code wins where it does better on unseen rows.
    weights : dict or None, default=None
        Of a built-in objective's terms: "error", "distance" and "delta".
    metric : {"error", "balanced", "f1", "log-loss", "mae", "kappa"}, default="error"
        "balanced" also balances the class weights, unless `class_weight` is given. "mae" and
        "kappa" (quadratic) need labels that are numbers, or an ordered Categorical.
    costs : array, DataFrame or None, default=None
        `costs[true, answer]`. It steers the search, the final choice and each prediction.
    class_weight : dict, "balanced" or None, default=None
    C, gamma : float or None, default=None
        None chooses by cross-validation. γ applies to the scaled features of the standard view.
    scale : bool, default=True
        Standardise the features, as part of the model.
    keep : sequence of str or int, default=()
        The names or positions of columns to use though they look like IDs, clocks or free text.
    code : str, array, DataFrame, callable or None, default=None
        A design or a matrix as in `ECOCClassifier`, to tune and fit in place of a search.
    decoder, loss : str, callable or None, default=None
        As in `ECOCClassifier`, for the search and every rival. None lets decoders compete.
    method : {"hybrid", "local", "genetic", "random"} or callable, default="hybrid"
    moves : sequence of str or callable, or None, default=None
        Of "flip", "oppose", "follow", "pair" and "view". None is all of them.
    population, patience : int or None, default=None
        The matrices that survive a generation, and the generations without gain that end a search.
    max_evaluations : int or None, default=None
        Distinct matrices to score. None stops when the gains do, or at a budget set by the data.
    max_time : float or None, default=None
        Seconds for the run. Where all rows would take longer, the model learns from fewer. This
        alone can make one seed give two results.
    pareto : bool, default=False
        Search the trade-off between the objective and the cost, into `front_`.
    subclasses : bool, default=False
        Give several codewords to a class that the columns cannot separate.
    start_from : path, ECOCClassifier, DataFrame, array or None, default=None
        An earlier matrix, or the run folder or file that holds it. Where its rows have names,
        the classes may have changed since.
    callbacks : sequence of callables, default=()
        Each gets a `Generation`, and stops the search by returning True.
    memory, n_jobs, random_state
        As in `ECOCClassifier`.
    verbose : bool, default=False
        Show progress: as bars on a terminal, and as a line every few seconds elsewhere.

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
    classes_, n_features_in_, feature_names_in_, feature_importances_, support_, coef_, intercept_
        As in `ECOCClassifier`.
    """

    def __init__(
        self,
        learner: Any = None,
        *,
        views: str | Sequence[Any] | None = None,
        n_columns: int | None = None,
        max_columns: int | None = None,
        max_cost: float | None = None,
        max_size: int | str | None = None,
        int8: bool = False,
        refit: bool = True,
        objective: Any = "stability",
        weights: Mapping[str, float] | None = None,
        metric: str = "error",
        costs: Any = None,
        class_weight: ClassWeight = None,
        C: float | None = None,
        gamma: float | None = None,
        scale: bool = True,
        keep: Sequence[str | int] = (),
        code: Any = None,
        decoder: Any = None,
        loss: Any = None,
        method: Any = "hybrid",
        moves: Sequence[Any] | None = None,
        population: int | None = None,
        patience: int | None = None,
        max_evaluations: int | None = None,
        max_time: float | None = None,
        pareto: bool = False,
        subclasses: bool = False,
        start_from: Any = None,
        callbacks: Sequence[Callback] = (),
        memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.learner = learner
        self.views = views
        self.n_columns = n_columns
        self.max_columns = max_columns
        self.max_cost = max_cost
        self.max_size = max_size
        self.int8 = int8
        self.refit = refit
        self.objective = objective
        self.weights = weights
        self.metric = metric
        self.costs = costs
        self.class_weight = class_weight
        self.C = C
        self.gamma = gamma
        self.scale = scale
        self.keep = keep
        self.code = code
        self.decoder = decoder
        self.loss = loss
        self.method = method
        self.moves = moves
        self.population = population
        self.patience = patience
        self.max_evaluations = max_evaluations
        self.max_time = max_time
        self.pareto = pareto
        self.subclasses = subclasses
        self.start_from = start_from
        self.callbacks = callbacks
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None) -> Self:
        """Search on X and y. Rows of one of the `groups` stay on one side of every split.

        Without `groups`, a repeated ID or a time order in X gives them; "none" says that the
        rows are independent. A whole-number `sample_weight` acts as so many copies of its row.
        """
        given = self.get_params(deep=False) | {"random_state": seed_of(self.random_state)}
        if isinstance(self.start_from, str | PathLike):
            given["start_from"] = matrix_input(Path(self.start_from))
        with showing_progress() if given.pop("verbose") else nullcontext():
            job = prepare_run(
                settings := Settings(**given), X, y, groups=groups, sample_weight=sample_weight
            )
            result = run_with_students(job)
        self._record = fit_record(_as_options(settings), Dataset(None, np.empty(0)), result)
        choice = result.choice
        self.best_estimator_, self.model_ = choice.classifier, choice.classifier.model_
        self.best_matrix_, self.best_code_ = choice.classifier.code_matrix_, choice.code
        self.searched_matrix_, self.history_ = result.searched_matrix, result.history
        self.comparison_ = [rated.figures for rated in choice.comparison]
        self.front_ = [rated.figures | {"estimator": rated.classifier} for rated in choice.front]
        if result.failure is not None:
            raise result.failure
        return self

    def summary(self) -> str:
        """How good the model is and what it was compared with, as the command line prints it."""
        return _Text(terminal.summary(self._known_record()))

    def report(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the report of the fit, as one HTML file."""
        from codesearch.report.page import write_report  # It imports matplotlib.

        record = self._known_record() | {"importances": importances_of(self.model_)}
        if Path(path).is_file() and not overwrite:
            raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
        write_report(Path(path), record | {"command": f"{self!r}.fit(X, y)"}, self.model_)

    def _known_record(self) -> dict[str, Any]:
        check_is_fitted(self, "model_")
        if not hasattr(self, "_record"):
            raise InputError("Release 0.1 kept no record of this fit. Fit the search again.")
        return self._record

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        if isinstance(self.learner, str | None):
            spec = SPECS.get(self.learner or "")
            tags.input_tags.sparse = spec is None or spec.takes_sparse
        elif hasattr(self.learner, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.learner).input_tags.sparse
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(old_pickles.search_state(state, ECOCSearch().get_params()))


class _Text(str):
    """A notebook shows it as it prints, without quotes and escapes."""

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(self)


def _as_options(settings: Settings) -> RunOptions:
    """The settings that the words of a summary depend on."""
    learner, objective = settings.learner, settings.objective
    return RunOptions(
        learner=learner if isinstance(learner, str) else None,
        objective=objective if isinstance(objective, str) else "own",
        metric=settings.metric,
        seed=settings.random_state,
    )
