"""Makes an estimator pickle as the versioned model format, and not as its internal objects."""

from pkgutil import resolve_name
from typing import Any

# As text, since storage/ stands above the estimators, and is needed only when one is pickled.
_WRITE = "codesearch.storage.pickled_state:estimator_to_state"
_READ = "codesearch.storage.pickled_state:attributes_from_state"


class VersionedPickle:
    """A subclass sets `__module__ = "codesearch"`, so that pickles name it by its public path."""

    def __getstate__(self) -> dict[str, Any]:
        return resolve_name(_WRITE)(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(resolve_name(_READ)(type(self), state))
