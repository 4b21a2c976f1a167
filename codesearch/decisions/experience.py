"""All that a model keeps of its training, beside its columns."""

from dataclasses import dataclass

from codesearch.core.arrays import Rows
from codesearch.decisions.familiarity import Familiarity
from codesearch.decisions.histograms import Histograms
from codesearch.decisions.lookups import Lookups
from codesearch.decisions.track_record import TrackRecord
from codesearch.decisions.typical import Typical


@dataclass(frozen=True, eq=False)
class Experience:
    """A precomputed kernel has no columns to describe. Without held-out rows there is no record."""

    n_rows: int  # that were given to learn from
    histograms: Histograms | None = None
    typical: Typical | None = None
    record: TrackRecord | None = None
    familiarity: Familiarity | None = None
    lookups: Lookups | None = None  # Release 0.3 kept none.
    landmarks: Rows | None = None  # A routed code has its router's centres instead.
    n_view_rows: int = 0  # distinct ones, when `familiarity` was measured: they decide its views
