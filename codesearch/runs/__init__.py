"""One run, from the flags of `optimize` to its folder."""
