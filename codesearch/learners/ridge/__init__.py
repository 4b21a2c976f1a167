"""Kernel ridge, or the least-squares SVM: columns on the same rows share a factorisation."""
