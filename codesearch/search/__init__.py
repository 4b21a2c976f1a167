"""The genetic and local search. It knows nothing of how a code is trained."""
