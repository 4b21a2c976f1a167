"""A whole run: tuning, the rivals of the searched code, validation and the final choice."""
