"""The skeleton of a run, and a folder for each method."""
