"""`codesearch compare`: files and flags become the jobs of a batch."""

from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from codesearch.api.batch.batch_file import BatchJob, in_shard, job_of, read_methods
from codesearch.api.batch.compare import SEARCHED, TrialGrid, claim_folder, resolution_of
from codesearch.api.batch.runner import run_jobs
from codesearch.api.batch.trials import metric_for, outer_folds
from codesearch.api.runs.from_flags import ordered_labels, settings_for, training_data
from codesearch.api.runs.optimize import input_contents
from codesearch.core.checks import suggestion
from codesearch.core.errors import InputError
from codesearch.core.names import BASELINES, BLIND, DESIGNS
from codesearch.core.options import RunOptions
from codesearch.core.read_options import ReadOptions
from codesearch.objectives.metrics import Resolution
from codesearch.report.comparison import Comparison

# These describe the data or the measure, so they are the same for every method.
_COMMON = ("data", "example", "test", "costs", "order", *(one.name for one in fields(ReadOptions)))


def compare_files(
    sources: list[dict[str, str]],
    methods: list[str],
    common: RunOptions,
    out: Path,
    settings_file: str | None,
    *,
    folds: int,
    repeats: int,
    scheduler: str | None,
    shard: str | None,
) -> Comparison:
    """Each source is {"data": path} or {"example": name}. `common` holds for every method."""
    named = _named_settings(settings_file) if settings_file else {}
    methods = methods or list(named)
    grid = TrialGrid(_set_names(sources), methods, folds, repeats, common.seed, common.metric)
    shared = vars(common) | {"jobs": -1, "memory": None}  # These are for all trials together.
    own = {method: named.get(method) or _plain_method(method, named) for method in methods}
    jobs: list[BatchJob] = []
    resolutions = {}
    for data, source in zip(grid.sets, sources, strict=True):
        title, resolutions[data], grouping = _checked(job_of(shared | source, Path()), grid)
        for method, settings in own.items():
            job = job_of(shared | source | settings, Path())
            contents: dict[str, Any] = {key: input_contents(p) for key, p in job.paths.items()}
            identity = replace(job.options, jobs=-1, **contents).arguments()
            identity += [grouping] if grouping else []  # Found groups change the folds.
            trials = grid.trials(data, method, identity, None if method in named else method)
            jobs += [replace(job, name=name, trial=trial) for name, trial in trials]
    mine = in_shard(jobs, shard)
    claim_folder(out)
    try:
        run_jobs(mine, out, common.jobs, common.memory, scheduler)
    finally:
        found = grid.collected(
            {job.name: job.trial for job in jobs if job.trial}, title, resolutions, out
        )
    return found


def _named_settings(file: str) -> dict[str, dict[str, Any]]:
    named = read_methods(Path(file))
    for method, settings in named.items():
        for key in filter(settings.__contains__, _COMMON):
            raise InputError(
                f"{file}: [{method}] sets {key}, which must be the same for every method. "
                "Give it on the command line."
            )
    return named


def _plain_method(method: str, named: dict[str, Any]) -> dict[str, Any]:
    if method in (SEARCHED, BLIND, *BASELINES, *named):
        return {}
    if method in DESIGNS or (method and Path(method).exists()):
        return {"code": method}
    known = [SEARCHED, BLIND, *DESIGNS, *BASELINES, *named]
    raise InputError(
        f"There is no method or file {method!r}.{suggestion(method, known)} "
        f"The methods are {', '.join(known)}."
    )


def _set_names(sources: list[dict[str, str]]) -> list[str]:
    """A file goes by its stem, unless another has the same."""
    given = [name for source in sources for name in source.values()]
    counts = Counter(Path(name).stem for name in given)
    return [Path(name).stem if counts[Path(name).stem] == 1 else name for name in given]


def _checked(job: BatchJob, grid: TrialGrid) -> tuple[str, Resolution, str | None]:
    """The metric's title and resolution, and any groups found. Faults show now, not in trials."""
    options = job.options
    data = training_data(options)
    for repeat in range(1, grid.n_repeats + 1):
        outer_folds(data, grid.n_folds, grid.seed, repeat)
    costs = settings_for(options, np.unique(data.y)).costs
    metric = metric_for(grid.metric, costs, ordered_labels(data.y, options.order))
    return metric.title, resolution_of(data, metric), data.grouping
