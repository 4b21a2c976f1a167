"""Small models that a kernel model teaches, as further finalists of a run."""
