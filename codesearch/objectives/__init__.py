"""What a search minimises: the candidate, its terms, and the metrics."""
