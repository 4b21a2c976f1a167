"""The fitted model and its scorers: all that prediction needs."""
