"""Where a run's columns are trained."""

from dataclasses import dataclass

from codesearch.block_search.block_job import JobRunner
from codesearch.learners.known_learners import TrainerMaker, trainer_for


@dataclass(frozen=True)
class Executors:
    """By default, this machine's threads."""

    new_trainer: TrainerMaker = trainer_for  # of a search's single columns
    runner: JobRunner | None = None  # of blocks
