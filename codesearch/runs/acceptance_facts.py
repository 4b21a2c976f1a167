"""How a model's promises fare on held-out rows or on a test file, for a report."""

import numpy as np
from scipy.special import betainc

from codesearch.core.arrays import Array
from codesearch.decisions.track_record import RowKind, TrackRecord
from codesearch.model.deciding import Acceptance
from codesearch.model.routed_model import AnyModel
from codesearch.storage.run_record import AcceptanceFacts, AcceptanceLevel, KindFacts, SetLevel

_ACCURACIES, _COVERAGES, _POINTS = (0.8, 0.9, 0.95, 0.99), (0.9, 0.95, 0.99), 100
_CHANCE = 0.025  # that a promise which holds looks as bad on so many rows


def acceptance_facts(
    model: AnyModel, test: TrackRecord | None = None, unfamiliarity: Array | float = 0.0
) -> AcceptanceFacts | None:
    """On test rows, or else on the held-out ones. The thresholds always come from the latter."""
    own = model.experience.record if model.experience else None
    if (rows := test or own) is None:
        return None
    levels, sets = [], []
    for accuracy in _ACCURACIES if own else ():
        assert own is not None
        accepts = Acceptance(own.accepts_from(accuracy), None)
        weights = rows.weights * accepts.takes(rows.confidences, rows.kinds, unfamiliarity)
        right = float(np.average(rows.is_right, weights=weights)) if weights.any() else None
        has_failed = test is not None and _falls_short(rows.is_right[weights > 0], accuracy)
        share = float(weights.sum() / rows.weights.sum())
        levels.append(AcceptanceLevel(accuracy, share, right, has_failed))
    for coverage in (one for one in _COVERAGES if own and test and one <= own.highest_coverage):
        assert own is not None
        is_covered = rows.likelihoods >= own.candidates_from(coverage).clip(0)[rows.kinds]
        sets.append(
            SetLevel(coverage, float(is_covered.mean()), _falls_short(is_covered, coverage))
        )
    curve = rows.curve
    places = np.unique(np.searchsorted(curve.shares, np.arange(1, _POINTS + 1) / _POINTS - 1e-9))
    points = zip(
        curve.shares[places].tolist(), (1 - curve.accuracies[places]).tolist(), strict=True
    )
    return AcceptanceFacts(levels, list(points), sets, _kind_facts(model, rows))


def _falls_short(is_right: Array, share: float) -> bool:
    """Whether so few rows are right that chance hardly explains it."""
    n_wrong = len(is_right) - int(is_right.sum())
    return bool(n_wrong and betainc(n_wrong, len(is_right) - n_wrong + 1, 1 - share) < _CHANCE)


def _kind_facts(model: AnyModel, rows: TrackRecord) -> list[KindFacts]:
    """None where all rows are of one kind."""
    preprocessor, facts = model.preprocessor, []
    columns = {
        RowKind.NEW_VALUE: preprocessor.open_ended or preprocessor.telling,
        RowKind.KNOWN_SUBJECT: [at for at in [preprocessor.subject] if at is not None],
    }
    for kind in map(RowKind, np.unique(rows.kinds).tolist()):
        own = rows[rows.kinds == kind]
        facts.append(
            KindFacts(
                kind.name.lower(),
                list(map(preprocessor.name_of, columns.get(kind, ()))),
                n_rows=int(own.counts.sum()),
                share=float(own.weights.sum() / rows.weights.sum()),
                error=float(np.average(~own.is_right, weights=own.weights)),
            )
        )
    return facts if len(facts) > 1 else []
