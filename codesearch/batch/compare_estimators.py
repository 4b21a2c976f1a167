"""`codesearch.compare`: a comparison of estimators on data that is in memory."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from codesearch.batch.batch_file import in_shard
from codesearch.batch.trial_grid import SEARCHED, TrialGrid, claim_folder, resolution_of
from codesearch.core.checks import check_choice
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.names import BASELINES, DESIGNS
from codesearch.core.seeds import seed_of
from codesearch.data.preprocessing.inputs import as_pandas
from codesearch.data.readers import Dataset
from codesearch.model.samples import given_groups, surveyed
from codesearch.report.comparison import Comparison
from codesearch.runs.estimator import ECOCSearch
from codesearch.runs.trials import Trial, measured, metric_for, outer_folds, read_score, write_score


def compare(
    data: Any,
    methods: Sequence[Any] | Mapping[str, Any],
    *,
    folds: int = 5,
    repeats: int = 2,
    metric: str = "error",
    costs: Any = None,
    out: str | Path | None = None,
    shard: str | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    **settings: Any,
) -> Comparison:
    """Cross-validate whole methods, tuning and search included, on the same outer folds.

    Parameters
    ----------
    data : tuple, or dict of tuples
        `(X, y)` or `(X, y, groups)`; or several of those by name. Without groups, they are found
        as in `ECOCSearch.fit`; "none" says that the rows are independent.
    methods : list or dict
        Each is "searched", a design's name, a matrix, one of "svc", "boosting", "random-forest"
        and "mlp", or any classifier. A dict gives them names. Each fit gets a `random_state`
        of its own, which is derived from the classifier's.
    folds, repeats : int
    metric, costs
        As in `ECOCSearch`.
    out : path or None, default=None
        A folder for the tables, the page and each trial. Finished trials are not run again.
    shard : str or None, default=None
        "I/N" runs every N-th trial, from the I-th.
    n_jobs : int or None, default=None
        Trials at a time. `joblib.parallel_config("dask")` sends them to a cluster.
    random_state : int, generator or None, default=0
    **settings
        Those of `ECOCSearch`, for "searched", the designs and the matrices.

    Returns
    -------
    Comparison
        With `scores`, `verdict`, `by_set` and `overall`. `print` shows the tables.
    """
    named = data if isinstance(data, Mapping) else {"the data": data}
    sets, seed = {str(name): _dataset(one) for name, one in named.items()}, seed_of(random_state)
    if isinstance(methods, str):
        methods = methods.split(",")
    pairs = methods.items() if isinstance(methods, Mapping) else [(_name(m), m) for m in methods]
    grid = TrialGrid(list(sets), [str(name) for name, _ in pairs], folds, repeats, seed, metric)
    search = {"metric": metric, "costs": costs, "random_state": seed} | settings
    for name in settings:
        check_choice("A setting", name, ECOCSearch().get_params().keys() - {"code"})
    estimators = {str(name): _estimator(method, search) for name, method in pairs}
    trials: dict[str, Trial] = {}
    resolutions = {}
    for name, one in sets.items():
        measure = metric_for(metric, costs, one.y)
        outer_folds(one, folds, seed, 1)
        resolutions[name] = resolution_of(one, measure)
        contents = out and joblib.hash((one, costs))
        for method, estimator in estimators.items():
            identity = [contents, out and _mark(estimator)]
            trials.update(grid.trials(name, method, identity, estimator))
    if shard is not None and out is None:
        raise InputError("Shards meet in a folder. Give out as well.")
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as place:
        claim_folder(folder := Path(place))
        to_do = [name for name in in_shard(list(trials), shard) if not read_score(folder / name)]
        results = Parallel(n_jobs, return_as="generator")(
            delayed(measured)(trial, estimators[trial.method], sets[trial.data], costs)
            for trial in map(trials.__getitem__, to_do)
        )
        for name, figures in zip(to_do, results, strict=True):
            write_score(folder / name, figures)
        return grid.collected(trials, measure.title, resolutions, folder, is_kept=out is not None)


def _dataset(given: Any) -> Dataset:
    if not isinstance(given, tuple) or len(given) not in (2, 3):
        raise InputError("Give each data set as (X, y) or (X, y, groups), and several in a dict.")
    X, y, groups = (*given, None)[:3]
    find_groups, groups = groups is None, given_groups(groups)
    X, y, groups = indexable(as_pandas(X), y, None if groups is None else np.asarray(groups))
    if np.ndim(X) != 2:  # such as texts, for a pipeline
        return Dataset(X, y, groups)
    found = surveyed(X, y, None, (), find_groups, False)
    if found.grouping:
        warnings.warn(found.grouping, DataWarning, stacklevel=3)
    groups = found.groups if groups is None else groups
    return Dataset(X, y, groups, ignored=tuple(found.left_out), grouping=found.grouping)


def _name(method: Any) -> str:
    return method if isinstance(method, str) else type(method).__name__


def _estimator(method: Any, search: dict[str, Any]) -> Any:
    if not isinstance(method, str):
        return method if hasattr(method, "fit") else ECOCSearch(code=method, **search)
    check_choice("A method", method, [SEARCHED, *DESIGNS, *BASELINES])
    if method in BASELINES:
        return method
    return ECOCSearch(code=None if method == SEARCHED else method, **search)


def _mark(value: Any) -> Any:
    """What a method is known by. A notebook's function counts by its code, not by its name."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        return [type(value).__name__, {k: _mark(v) for k, v in value.get_params(False).items()}]
    if isinstance(value, list | tuple):
        return list(map(_mark, value))
    return joblib.hash(cloudpickle.dumps(value) if callable(value) else value)
