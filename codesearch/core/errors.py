"""The errors and warnings that are meant for users."""


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """The data was usable, but something about it deserves a look."""
