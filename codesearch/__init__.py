"""Design the coding matrix of a multiclass classifier (ECOC) by search."""

__version__ = "0.1.0"
