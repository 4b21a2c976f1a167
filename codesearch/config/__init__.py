"""The settings of a run: their declarations, their flags and their checks."""
