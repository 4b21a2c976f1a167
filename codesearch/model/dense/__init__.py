"""A code in which every column answers every row."""
