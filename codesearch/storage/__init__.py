"""The stored formats and their migrations: models, pickles, checkpoints and run folders."""
