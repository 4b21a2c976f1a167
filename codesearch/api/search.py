"""The search as a scikit-learn estimator."""

import inspect
import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from codesearch.api.classifier import fitted_classifier
from codesearch.api.predictor import Predictor
from codesearch.api.runs.from_flags import matrix_input
from codesearch.api.runs.update_record import (
    check_limits,
    recoding_facts,
    update_facts,
    updated_record,
)
from codesearch.core.declarations import SearchParameters, parameter_docs
from codesearch.core.errors import InputError
from codesearch.core.options import RunOptions
from codesearch.core.seeds import seed_of
from codesearch.data.dataset import Dataset
from codesearch.data.id_names import has_id_name
from codesearch.data.preprocessing.inputs import as_pandas, is_frame
from codesearch.files.code_tables import read_recoding, read_scheme
from codesearch.learners.catalog import SPECS
from codesearch.report import run_summary, terminal
from codesearch.report.display import showing_progress
from codesearch.report.record import fit_record, importances_of
from codesearch.storage.run_record import RunRecord
from codesearch.training.methods import METHODS
from codesearch.training.preparation import prepare_run
from codesearch.training.run import run_planned
from codesearch.training.settings import Settings


@dataclass(eq=False, repr=False)
class ECOCSearch(SearchParameters, Predictor):
    """Searches for a coding matrix, compares it with the classical ones, and fits the winner.

    After Ctrl-C, or an error in the objective, `fit` sets the attributes from the best matrix
    so far, and then raises.

    Parameters
    ----------
    {settings}
    verbose : bool, default=False
        Show progress: as bars on a terminal, and as a line every few seconds elsewhere.

    Attributes
    ----------
    best_estimator_ : ECOCClassifier
        The winner, fitted on all rows.
    best_matrix_ : ndarray
        Its coding matrix. That of a code of blocks is a SciPy sparse array.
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
    error_rises_ : ndarray of shape (n_features,)
        The rise in held-out error when each feature is shuffled; for 2 to 100 features.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of those rises. Where there are none, as in `ECOCClassifier`.
    classes_, n_features_in_, feature_names_in_, support_, coef_, intercept_
        As in `ECOCClassifier`.
    """

    __module__ = "codesearch"
    _methods = METHODS
    verbose: bool = field(default=False, kw_only=True)

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Search on X and y. Rows of one of the `groups` stay on one side of every split.

        Without `groups`, a repeated ID or a time order in X gives them; "none" says that the
        rows are independent. A whole-number `sample_weight` acts as so many copies of its row.
        """
        given = self.get_params(deep=False) | {"random_state": seed_of(self.random_state)}
        if isinstance(self.start_from, str | PathLike):
            given["start_from"] = matrix_input(Path(self.start_from))
        given["scheme"] = read_scheme(self.scheme)
        with showing_progress() if given.pop("verbose") else nullcontext():
            settings = Settings(**given)
            data = prepare_run(
                settings, X, y, groups=groups, sample_weight=sample_weight, methods=self._methods
            )
            result = run_planned(data)
        self._record = fit_record(
            _as_options(settings), Dataset(None, np.empty(0), ids=_ids_in(X)), result
        )
        contest, winner = result.contest, fitted_classifier(result.contest.winner, settings)
        self.best_estimator_, self.model_, winner._rows = winner, winner.model_, data.samples
        self.best_matrix_, self.best_code_ = winner.code_matrix_, contest.winner.figures["code"]
        self.searched_matrix_, self.history_ = contest.searched_matrix, contest.history
        self.comparison_ = [one.figures for one in contest.comparison]
        self.front_ = [
            one.figures | {"estimator": fitted_classifier(one, settings)} for one in contest.front
        ]
        if contest.failure is not None:
            raise contest.failure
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
        """Let the winner learn more rows and classes, as in `ECOCClassifier`. Nothing is searched.

        `summary` then gives the earlier model's error on those rows. Before any fit, this is `fit`.
        """
        if not hasattr(self, "model_"):
            return self.fit(X, y, sample_weight=sample_weight, groups=groups)
        X, before, started = self._matched(X), self.model_, time.monotonic()
        check_limits(self.get_params(deep=False), before, y)
        done = self.best_estimator_._update(
            Dataset(X, y, groups, weights=sample_weight), old, override
        )
        self.model_, self.best_matrix_ = done.model, self.best_estimator_.code_matrix_
        facts = update_facts(before, done, Dataset(X, np.asarray(y)), started, self.n_jobs)
        self._record = updated_record(self._record, done.model, facts)
        return self

    def recode(self, successors: Any = None, *, scheme: Any = None, old: Any = None) -> Self:
        """Move the winner to a new edition of the classification, as in `ECOCClassifier`."""
        record, before, started = self._known_record(), self.model_, time.monotonic()
        check_limits(self.get_params(deep=False), before, [None])
        successors = {} if successors is None else read_recoding(successors)
        winner = self.best_estimator_.recode(successors, scheme=scheme, old=old)
        self.model_, self.best_matrix_ = winner.model_, winner.code_matrix_
        facts = recoding_facts(before, self.model_, successors, started, "a new edition")
        self._record = updated_record(record, self.model_, facts)
        return self

    def summary(self, *, details: bool = False) -> str:
        """The model's main figures, as `optimize` prints them; with `details`, as `show` does."""
        record = self._known_record()
        text = terminal.details(record) if details else run_summary.summary(record)
        return _Text("\n\n".join([text, *map(terminal.wrapped, record.notes)]))

    def report(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the report of the fit, as one HTML file."""
        from codesearch.report.page import write_report  # It imports matplotlib.

        record = replace(
            self._known_record(),
            importances=importances_of(self.model_),
            command=f"{self!r}.fit(X, y)",
        )
        if Path(path).is_file() and not overwrite:
            raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
        write_report(Path(path), record, self.model_)

    def _known_record(self) -> RunRecord:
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


ECOCSearch.__doc__ = inspect.cleandoc(ECOCSearch.__doc__ or "").replace(
    "{settings}", parameter_docs()
)


class _Text(str):
    """A notebook shows it as it prints, without quotes and escapes."""

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(self)


def _ids_in(X: Any) -> Any:
    """A table's ID column, or an index that is more than a count."""
    if not is_frame(X := as_pandas(X)):
        return None
    if named := [at for at, name in enumerate(X.columns) if has_id_name(str(name))]:
        return X.iloc[:, named[0]]
    is_count = np.array_equal(X.index, np.arange(len(X)))
    return None if is_count else X.index.to_series(name=X.index.name or "index")


def _as_options(settings: Settings) -> RunOptions:
    """The settings that the words of a summary depend on."""
    learner, objective = settings.learner, settings.objective
    return RunOptions(
        learner=learner if isinstance(learner, str) else None,
        objective=objective if isinstance(objective, str) else "own",
        metric=settings.metric if isinstance(settings.metric, str) else "own",
        seed=settings.random_state,
    )
