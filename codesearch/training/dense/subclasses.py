"""Subclasses as a relabelling: rows are trained under their part's label, and answers merged."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from codesearch.codes.class_splits import codewords_of
from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.learners.trainer import TrainingSet
from codesearch.training.samples import Samples


@dataclass(frozen=True)
class Subclasses:
    """A row belongs to the nearest centre of its class."""

    classes: Array  # of each part, in rising order
    centres: Array | None

    @classmethod
    def of(cls, code: CodingMatrix) -> "Subclasses":
        """The parts that this code's codewords stand for."""
        return cls(code.row_classes, code.centres)

    def sorted(self, samples: Samples) -> tuple[Samples, Array]:
        """The rows in the order of their parts, and the new place of each."""
        order = np.argsort(self.with_labels(samples.data).codewords, kind="stable")
        places, old = np.argsort(order), samples.distinct
        moved = {"rows": old.rows[order], "weights": old.weights[order]}
        by_row = {
            name: None if (own := getattr(samples, name)) is None else own[order]
            for name in ("groups", "draws", "copies", "has_numbers", "subjects", "known_hashes")
        }
        data = self.in_order(samples.data, order)
        distinct = replace(old, **moved, position=places[old.position])
        samples = replace(samples, **cast(Any, by_row))
        return replace(samples, data=data, distinct=distinct), places

    @staticmethod
    def in_order(data: TrainingSet, order: Array) -> TrainingSet:
        """The same rows, in this order."""
        return replace(
            data, X=data.X[order], codewords=data.codewords[order], weights=data.weights[order]
        )

    def with_labels(self, data: TrainingSet) -> TrainingSet:
        """The same rows, each labelled with its part."""
        parts = codewords_of(data.X, data.codewords, self.classes, self.centres)
        return replace(data, codewords=parts, n_codewords=len(self.classes))

    def relabelled(self, samples: Samples) -> Samples:
        """Of sorted samples. Each part has the name and the place of its class."""
        labels, positions = samples.labels[self.classes], samples.positions
        order = None if positions is None else positions[self.classes]
        return replace(samples, labels=labels, data=self.with_labels(samples.data), order=order)

    def plain(self, code: CodingMatrix) -> CodingMatrix:
        """The code, with each part as a class."""
        return replace(code, row_classes=np.arange(len(self.classes)), centres=None)

    def merged_code(self, code: CodingMatrix) -> CodingMatrix:
        """The inverse of `plain`."""
        return replace(code, row_classes=self.classes, centres=self.centres)

    def merged_decoding(self, decoding: Decoding, costs: Array | None) -> Decoding:
        """One that answers with the classes."""
        decoder = replace(cast(Any, decoding.decoder), code=self.merged_code(decoding.decoder.code))
        return replace(decoding, decoder=decoder, costs=costs)
