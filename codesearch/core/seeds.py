"""From a user's `random_state` to a seed, without touching any global generator."""

import secrets
from typing import Any

import numpy as np

from codesearch.core.checks import check_count


def seed_of(random_state: Any) -> int:
    """A whole number from None (fresh entropy), a number, or a NumPy generator."""
    if random_state is None:
        return secrets.randbelow(2**31)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    check_count("The seed (random_state)", random_state, minimum=0)
    return int(random_state) % 2**32
