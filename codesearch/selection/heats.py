"""Tries classical codes on the search's rows, which costs far less than validating them."""

from dataclasses import dataclass, field

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.designs import Designer
from codesearch.scoring.candidate import Candidate
from codesearch.scoring.column import columns_of
from codesearch.scoring.scored import Problem
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner
from codesearch.selection.search_setup import blocks_of

_RANDOM = ("dense", "sparse")  # Their many hard columns take longer than all other rivals'.


@dataclass(frozen=True)
class Heats:
    """Where each classical code did best, and those that are not worth validating."""

    best_configs: dict[str, int] = field(default_factory=dict)
    outrun: tuple[str, ...] = ()


def run_heats(job: Job, learner: Learner, problem: Problem, designer: Designer) -> Heats:
    """For a search that goes by held-out margins. On few rows, every code is validated."""
    blocks = blocks_of(learner, designer)
    if {"ovo", "ova"} <= blocks.keys():
        blocks["ovo+ova"] = np.hstack([blocks["ovo"], blocks["ova"]])

    def loss(entries: Array, config: int = 0) -> float:
        columns = tuple(dict.fromkeys(columns_of(entries.T, config)))
        return Candidate(problem.scored(columns)).holdout.brier_score

    configs = range(len(problem.cache.configs))
    losses = {name: [loss(entries, at) for at in configs] for name, entries in blocks.items()}
    outrun: tuple[str, ...] = ()
    if losses and job.rows.is_search_capped and not job.settings.wants_short_code:
        best = min(map(min, losses.values()))
        untried = (name for name in _RANDOM if name not in blocks)
        outrun = tuple(name for name in untried if loss(designer.design(name).entries) >= best)
    return Heats({name: int(np.argmin(own)) for name, own in losses.items()}, outrun)
