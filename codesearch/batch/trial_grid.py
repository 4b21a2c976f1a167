"""Methods compared on the same outer folds: what the command and the Python function share."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from codesearch.batch.batch_file import MAX_JOBS
from codesearch.batch.summary import FAILURE
from codesearch.core.checks import check_choice, check_count
from codesearch.core.errors import InputError
from codesearch.core.names import BASELINES, METRICS
from codesearch.data.readers import Dataset
from codesearch.model.samples import encode_labels
from codesearch.report.comparison import Comparison
from codesearch.report.comparison_files import FILES, write_comparison
from codesearch.runs.trials import Trial, read_score
from codesearch.scoring.metrics import Metric, Resolution
from codesearch.storage.atomic import make_folder
from codesearch.storage.documents import checksum
from codesearch.storage.run_folder import locked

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
        baseline = given if isinstance(given, str) and given in BASELINES else None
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
