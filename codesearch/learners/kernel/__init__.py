"""Kernel SVM columns."""
