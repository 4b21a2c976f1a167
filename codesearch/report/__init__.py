"""Words, tables, pictures and pages about a run."""
