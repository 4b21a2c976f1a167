"""Moves, the local and genetic searches, the final choice and ECOCSearch."""
