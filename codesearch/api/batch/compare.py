"""`codesearch.compare`: methods compared on the same outer folds."""

import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from codesearch.api.batch.batch_file import MAX_JOBS, in_shard
from codesearch.api.batch.summary import FAILURE
from codesearch.api.batch.trials import (
    BlindSearch,
    Trial,
    measured,
    metric_for,
    outer_folds,
    read_score,
    write_score,
)
from codesearch.api.search import ECOCSearch
from codesearch.core.checks import check_choice, check_count
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.names import BASELINES, BLIND, DESIGNS, METRICS
from codesearch.core.seeds import seed_of
from codesearch.data.dataset import Dataset
from codesearch.data.labels import encode_labels, given_groups
from codesearch.data.preprocessing.column_kinds import USUAL_READING
from codesearch.data.preprocessing.inputs import as_pandas
from codesearch.files.atomic import make_folder
from codesearch.objectives.metrics import Metric, Resolution
from codesearch.report.comparison import Comparison
from codesearch.report.comparison_files import FILES, write_comparison
from codesearch.storage.documents import checksum
from codesearch.storage.folder_lock import locked
from codesearch.training.samples import surveyed

TRIALS, SEARCHED = "trials", "searched"


@dataclass(frozen=True)
class TrialGrid:
    """Every method on every set, for each repeat and fold."""

    sets: list[str]
    methods: list[str]
    n_folds: int
    n_repeats: int
    seed: int
    metric: str

    def __post_init__(self) -> None:
        check_count("The number of folds", self.n_folds, minimum=2)
        check_count("The number of repeats", self.n_repeats)
        check_choice("metric", self.metric, METRICS)
        for noun, names in (("data set", self.sets), ("method", self.methods)):
            if not names or len(set(names)) < len(names):
                raise InputError(f"The {noun}s are {names}. Give at least one, and each only once.")
        if len(self.sets) * len(self.methods) * self.n_folds * self.n_repeats > MAX_JOBS:
            raise InputError(f"That makes over {MAX_JOBS:,} trials, which is the limit. Use fewer.")

    def trials(
        self, data: str, method: str, identity: Any, given: Any
    ) -> Iterator[tuple[str, Trial]]:
        """Each with its folder, whose name changes with anything that could change its score."""
        baseline = given if isinstance(given, str) and given in (*BASELINES, BLIND) else None
        words = "-".join(re.sub(r"\W+", "_", name)[:30] for name in (data, method))
        for repeat, fold in product(range(1, self.n_repeats + 1), range(1, self.n_folds + 1)):
            trial = Trial(
                data, method, repeat, fold, self.n_folds, self.seed, self.metric, baseline
            )
            mark = checksum([asdict(trial), identity])[:10]
            yield f"{TRIALS}/{words}-{repeat}-{fold}-{mark}", trial

    def collected(
        self,
        trials: dict[str, Trial],
        title: str,
        resolutions: dict[str, Resolution],
        out: Path,
        is_kept: bool = True,
    ) -> Comparison:
        """What the trials' folders hold now. Unless `out` is scratch, the tables are written."""
        with locked(out, wait=120):
            scores, unfinished = [], []
            for name, trial in trials.items():
                line = {key: getattr(trial, key) for key in ("data", "method", "repeat", "fold")}
                if (figures := read_score(out / name)) is not None:
                    scores.append(line | figures)
                    continue
                failure = out / name / FAILURE
                reason = failure.read_text("utf-8").strip() if failure.exists() else None
                unfinished.append(line | {"reason": reason})
            sizes = self.n_folds, self.n_repeats
            found = Comparison.of(scores, unfinished, title, self.methods, *sizes, resolutions)
            if is_kept:
                write_comparison(out, found)
        return found


def resolution_of(data: Dataset, metric: Metric) -> Resolution:
    """How finely a set's rows can measure the metric."""
    classes = encode_labels(data.y, len(data.y))[1]
    weights = np.ones(len(classes)) if data.weights is None else data.weights
    rows = weights > 0
    groups = None if data.groups is None else data.groups[rows]
    return metric.resolution(classes[rows], weights[rows], groups)


def claim_folder(out: Path) -> None:
    """A comparison rewrites its own tables, but no one else's files."""
    if not (out / TRIALS).is_dir():
        for name in filter(lambda name: (out / name).exists(), FILES):
            raise InputError(f"{out} has a {name} that is no comparison's. Choose another folder.")
    make_folder(out / TRIALS)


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
        Each is "searched", "blind", a design's name, a matrix, one of "svc", "boosting",
        "random-forest" and "mlp", or any classifier. A dict gives them names. Each fit gets a
        `random_state` of its own, which is derived from the classifier's.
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
    found = surveyed(X, y, None, (), find_groups, USUAL_READING)
    if found.grouping:
        warnings.warn(found.grouping, DataWarning, stacklevel=3)
    groups = found.groups if groups is None else groups
    return Dataset(X, y, groups, ignored=tuple(found.left_out), grouping=found.grouping)


def _name(method: Any) -> str:
    return method if isinstance(method, str) else type(method).__name__


def _estimator(method: Any, search: dict[str, Any]) -> Any:
    if not isinstance(method, str):
        return method if hasattr(method, "fit") else ECOCSearch(code=method, **search)
    check_choice("A method", method, [SEARCHED, BLIND, *DESIGNS, *BASELINES])
    if method in BASELINES:
        return method
    if method == BLIND:
        return BlindSearch(**search)
    return ECOCSearch(code=None if method == SEARCHED else method, **search)


def _mark(value: Any) -> Any:
    """What a method is known by. A notebook's function counts by its code, not by its name."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        return [type(value).__name__, {k: _mark(v) for k, v in value.get_params(False).items()}]
    if isinstance(value, list | tuple):
        return list(map(_mark, value))
    return joblib.hash(cloudpickle.dumps(value) if callable(value) else value)
