"""The wording of each kind of model."""

from codesearch.report.wording.dense import DenseWording
from codesearch.report.wording.device import DeviceWording
from codesearch.report.wording.routed import RoutedWording
from codesearch.report.wording.sparse import SparseWording
from codesearch.report.wording.wording import Wording
from codesearch.storage.run_record import RunRecord

WORDINGS: dict[str, type[Wording]] = {
    "dense": DenseWording,
    "sparse": SparseWording,
    "routed": RoutedWording,
    "device": DeviceWording,
}


def wording_of(record: RunRecord) -> Wording:
    """The words for this run."""
    return WORDINGS[record.kind](record)
