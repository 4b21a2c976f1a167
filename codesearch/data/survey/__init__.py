"""Finds the columns that are no features and the rows that belong together."""

from codesearch.data.survey.findings import Survey, survey_of

__all__ = ["Survey", "survey_of"]
