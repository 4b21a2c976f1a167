"""Decoders, probabilities, stability and the classifier."""
