"""Fitted maps of the features. Each column sees the rows through one."""
