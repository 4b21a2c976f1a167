"""The training methods, and the choice of one for a run."""

from collections.abc import Sequence

from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.names import RIDGE
from codesearch.data.preprocessing.column_kinds import Reading
from codesearch.model.model import Model
from codesearch.training.dense.learner_plans import needs_plain_features
from codesearch.training.dense.method import DenseMethod
from codesearch.training.device.method import DeviceMethod
from codesearch.training.method import Method
from codesearch.training.routed.method import RoutedMethod
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape
from codesearch.training.sparse.method import SparseMethod
from codesearch.training.updating import Updater

DENSE = DenseMethod()
_SPARSE = SparseMethod()
# The first that can is used.
METHODS: tuple[Method, ...] = (DeviceMethod(), _SPARSE, RoutedMethod(), DENSE)


def check_demands(settings: Settings) -> None:
    """Refuse settings that ask for a method, and for more than it can follow."""
    for method in METHODS:
        if method.is_demanded(settings) and (obstacles := method.obstacles(settings)):
            raise InputError(f"{_refusal(method, obstacles)} Leave them out.")


def method_for_run(
    settings: Settings, shape: DataShape, notes: list[str], methods: Sequence[Method]
) -> Method:
    """The first that suits the data and follows the settings. `notes` says if one could not."""
    refusals: list[str] = []
    for method in (one for one in methods if one.suits(settings, shape)):
        if not (obstacles := method.obstacles(settings, shape)):
            if refusals and settings.learner in (None, RIDGE):
                notes.append(
                    f"{refusals[0]} So the run uses {method.title}, which may make more errors."
                )
            return method
        refusals.append(_refusal(method, obstacles))
    raise InputError(
        f"With more than {MAX_DENSE_CLASSES:,} classes, not every column can answer every row. "
        f"{refusals[0] + ' Leave them out.' if refusals else 'Use ECOCSearch.'}"
    )


def updater_of(model: Model) -> type[Updater]:
    """The updater of the method that made this model."""
    return next(one.updater for one in METHODS if one.kind == model.scorer.kind)


def _refusal(method: Method, obstacles: list[str]) -> str:
    return f"{method.title.capitalize()} cannot follow these settings: {', '.join(obstacles)}."


def reading_for(settings: Settings) -> Reading:
    """How the columns must be read, for the methods that can follow these settings."""
    return Reading(needs_plain_features(settings), hash_bits=_SPARSE.hash_bits(settings))
