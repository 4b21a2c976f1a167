"""Data readers, the model format and the run folder."""
