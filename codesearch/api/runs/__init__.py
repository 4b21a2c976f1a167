"""The work of each command, from its flags to its results."""
