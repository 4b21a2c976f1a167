"""Small models that a kernel model teaches."""
