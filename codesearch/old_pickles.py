"""What `CodingMatrix.__setstate__` calls. Delete this file together with that method."""

from typing import Any


def code_state(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes as they were pickled: storage/ migrates them."""
    return state
