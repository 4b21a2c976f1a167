"""Reads data files into data sets, and writes tables."""
