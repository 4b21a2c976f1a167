"""Held-out answers, weighted and looked up so that they describe the next row from the source."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.model.answers import Answers
from codesearch.model.decisions.lookups import Findings, LabelCounts, Lookups, with_counts
from codesearch.model.decisions.track_record import TrackRecord
from codesearch.model.decisions.verdicts import Verdicts
from codesearch.training.samples import Samples

_CHUNK, _MOST_TO_FIT = 2048, 4000
_STRENGTHS, _POWERS = 4.0 ** np.arange(-4, 6), (0.0, 0.5, 1.0)
_FEWEST_TO_FIT = 20  # held-out observations that a table has known


@dataclass(frozen=True, eq=False)
class HeldOutAnswers:
    """An entry is some observations of one distinct row, answered without one of them."""

    samples: Samples
    rows: Array  # the distinct row of each entry
    counts: Array  # its observations
    of_columns: Callable[[Array], Answers]  # for some entries, before anything is looked up
    lookups: Lookups
    by_groups: bool = True  # whether an entry was answered without the rest of its group too

    @classmethod
    def of(
        cls, samples: Samples, rows: Array, of_columns: Callable[[Array], Answers]
    ) -> "HeldOutAnswers":
        """With one observation in each entry."""
        return cls(samples, rows, np.ones(len(rows)), of_columns, samples.lookups)

    def __getitem__(self, some: Array) -> "HeldOutAnswers":
        places = np.arange(len(self.rows))[some]
        return replace(
            self,
            rows=self.rows[places],
            counts=self.counts[places],
            of_columns=lambda entries: self.of_columns(places[entries]),
        )

    @property
    def groups(self) -> Array | None:
        """Of the entries."""
        groups = self.samples.groups
        return groups[self.rows] if groups is not None and self.by_groups else None

    @cached_property
    def weights(self) -> Array:
        """The training weight that each entry stands for."""
        return self._standing_for(self.samples.data.weights)

    @cached_property
    def copies(self) -> Array:
        """The user's rows that each entry stands for."""
        return self._standing_for(self.samples.copies)

    def answers(self, entries: Array) -> Answers:
        """The model's, for some entries."""
        return self._findings(entries).mixed_into(self.of_columns(entries))

    @cached_property
    def verdicts(self) -> Verdicts:
        """For all entries. An observation that is the only one of its class is wrong."""
        samples, parts = self.samples, []
        for entries in np.array_split(np.arange(len(self.rows)), 1 + len(self.rows) // _CHUNK):
            rows, found = self.rows[entries], self._findings(entries)
            kinds = found.kinds(samples.has_new_value[rows])
            answers = found.mixed_into(self.of_columns(entries))
            is_lone = samples.is_lone[rows] & self.by_groups
            own = Verdicts.of(answers, samples.data.codewords[rows], is_lone, kinds)
            parts.append(own.with_levels(answers, samples.hierarchy))
        return Verdicts.joined(parts)

    def record(self) -> TrackRecord:
        """What the model keeps of them."""
        return self.verdicts.record(self.copies, self.groups, self.counts)

    def with_fitted(self, name: str) -> "HeldOutAnswers":
        """With the strength and power of this table that make the held-out labels likeliest."""
        tables = dict(self.lookups.tables)
        if (table := tables.pop(name, None)) is None:
            return self
        entries = np.flatnonzero(np.diff(self._counts_without_own(name, self.rows).indptr))
        if self.counts[entries].sum() >= _FEWEST_TO_FIT:
            entries = entries[:: 1 + len(entries) // _MOST_TO_FIT]
            before = replace(self, lookups=replace(self.lookups, tables=tables)).answers(entries)
            rows, weights = self.rows[entries], self.weights[entries]
            counts, classes = self._counts_without_own(name, rows), self.samples.data.codewords

            def loss(trial: LabelCounts) -> float:
                found = with_counts(before, counts, trial).probability_of(classes[rows])
                return float(-weights @ np.log(np.maximum(found, 1e-9)))

            powers = _POWERS if name == "subjects" else _POWERS[:1]
            trials = (replace(table, strength=s, power=p) for s in _STRENGTHS for p in powers)
            tables[name] = min(trials, key=loss)
        else:
            tables[name] = table
        return replace(self, lookups=replace(self.lookups, tables=tables))

    def _findings(self, entries: Array) -> Findings:
        rows = self.rows[entries]
        counts = {name: self._counts_without_own(name, rows) for name in self.lookups.tables}
        return Findings(self.lookups, self.samples.cues.evidence[rows], counts)

    def _counts_without_own(self, name: str, rows: Array) -> sparse.csr_array:
        """What a table has for these rows, less the observation or the group that is held out."""
        samples, keys = self.samples, self.samples.cues.keys(name)
        assert keys is not None
        if not (counts := self.lookups.tables[name][keys[rows]]).nnz:
            return counts
        classes, weights = samples.data.codewords, samples.counted_weights
        units = samples.groups if samples.groups is not None and self.by_groups else None
        if units is None:
            units, weights = np.arange(len(keys)), weights / samples.n_draws
        own_keys = keys * (2 * units.astype(np.uint64) + np.uint64(1))
        some = np.flatnonzero(np.isin(own_keys, own_keys[rows]))
        own = LabelCounts.of(own_keys[some], classes[some], weights[some], len(samples.labels))
        counts = counts - own[own_keys[rows]]
        counts.data[counts.data < 1e-9] = 0
        counts.eliminate_zeros()
        return counts

    def _standing_for(self, totals: Array) -> Array:
        """Rows of rare classes, and rows that repeat, are not held out as often as they come.

        So the entries of each such stratum stand for the whole of it (post-stratification).
        """
        samples, strata = self.samples, self.samples.strata
        dealt = np.maximum(np.bincount(samples.observations.rows)[self.rows], self.counts)
        weights = totals[self.rows] * self.counts / dealt
        whole = np.bincount(strata, totals * ~samples.is_hint)
        held_out = np.bincount(strata[self.rows], weights, len(whole))
        factors = np.divide(whole, held_out, out=np.zeros(len(whole)), where=held_out > 0)
        # A stratum without entries is stood for by the others, but for that of the lone rows.
        if held_out[1:].any():
            factors[1:] *= whole[1:].sum() / whole[1:][held_out[1:] > 0].sum()
        return weights * factors[strata[self.rows]]
