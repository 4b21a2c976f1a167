"""What is said of a run, for each kind of model."""
