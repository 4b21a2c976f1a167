"""The column cache, the candidate, its terms and the objectives."""
