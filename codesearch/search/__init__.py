"""The optimiser: it proposes matrices and keeps the best, and knows nothing of validation."""
