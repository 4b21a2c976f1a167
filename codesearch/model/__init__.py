"""The fitted model, how it is trained, and the classifier that holds one."""
