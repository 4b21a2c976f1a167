"""Every design by name, for given training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.codes import trees
from codesearch.codes.class_splits import subclass_code
from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.ecoc_one import ecoc_one
from codesearch.codes.matrix import CodingMatrix, user_matrix
from codesearch.codes.named import ANY_LENGTH, FIXED_LENGTH
from codesearch.codes.trees import ClassGeometry
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.names import DESIGNS
from codesearch.core.own_parts import OwnPart
from codesearch.data.folds import assign_folds
from codesearch.learners.trainer import Trainer, TrainingSet
from codesearch.training.dense.subclasses import Subclasses

FROM_FEATURES = ("decoc", "forest", "ecoc-one", "subclass")

Design = str | Callable[[Any, Array, np.random.Generator], Any]  # a name, or a user's own


@dataclass
class Designer:
    """Makes designs for one training set. Those that need trained columns use `new_trainer`."""

    data: TrainingSet
    new_trainer: Callable[[TrainingSet], Trainer]
    seed: int

    def design(
        self, name: Design, n_columns: int | None = None, positions: Array | None = None
    ) -> CodingMatrix:
        """Only the designs of any length follow `n_columns`, and only "ordinal" the `positions`."""
        if callable(name):
            return self._own_design(OwnPart("design", name))
        check_choice("The design", name, DESIGNS)
        n_classes = self.data.n_codewords
        if name == "ordinal" and positions is not None:
            return CodingMatrix.of(FIXED_LENGTH[name](n_classes)[positions.argsort().argsort()])
        if name in FIXED_LENGTH:
            return CodingMatrix.of(FIXED_LENGTH[name](n_classes))
        if name in ANY_LENGTH:
            rng = np.random.default_rng(self.seed)
            return CodingMatrix.of(ANY_LENGTH[name](n_classes, n_columns, rng))
        if name == "subclass":
            return subclass_code(self.data.X, self.data.codewords, self._mistakes, self.seed)
        if name == "forest":
            return CodingMatrix.of(trees.forest(self.geometry))
        tree = trees.discriminant_tree(self.geometry)
        if name == "decoc":
            return CodingMatrix.of(tree)
        return CodingMatrix.of(ecoc_one(tree, self.geometry.distances, self._confusion_counter()))

    @cached_property
    def geometry(self) -> ClassGeometry:
        """Where the classes lie."""
        return ClassGeometry.of(self.data.X, self.data.codewords, self.data.n_codewords)

    @cached_property
    def trainer(self) -> Trainer:
        """The trainer of every code that has one codeword for each class."""
        return self.new_trainer(self.data)

    def _own_design(self, part: OwnPart) -> CodingMatrix:
        data = self.data
        matrix = part(data.X.copy(), data.codewords.copy(), np.random.default_rng(self.seed))
        try:
            return user_matrix(matrix, np.arange(data.n_codewords))
        except InputError as error:
            raise part.fault(f"returned no usable matrix. {error}") from None

    def _confusion_counter(self) -> Callable[[Array], Array]:
        trainer, classes = self.trainer, self.data.codewords
        folds = assign_folds(classes, 3, np.random.default_rng(self.seed))
        known: dict[bytes, Array] = {}

        def confusion_of(entries: Array) -> Array:
            new = [signs for signs in entries.T if signs.tobytes() not in known]
            for fits in trainer.train_all(np.array(new), folds) if new else ():
                both = np.hstack([fits.margins, fits.held_out(folds)])
                known.update(zip(map(bytes, fits.signs), both, strict=True))
            margins = np.array([known[signs.tobytes()] for signs in entries.T])
            confusion = np.zeros((len(entries), len(entries)))
            predicted = _predicted(CodingMatrix.of(entries), margins)
            np.add.at(confusion, (np.tile(classes, 2), predicted), np.tile(self.data.weights, 2))
            return confusion

        return confusion_of

    def _mistakes(self, code: CodingMatrix) -> Array:
        parts = Subclasses.of(code)
        data = parts.with_labels(self.data)
        order = np.argsort(data.codewords, kind="stable")
        batches = self.new_trainer(parts.in_order(data, order)).train_all(code.signs)
        predicted = _predicted(code, np.vstack([fits.margins for fits in batches]))
        return parts.classes[predicted][np.argsort(order)] != self.data.codewords


def _predicted(code: CodingMatrix, margins: Array) -> Array:
    return np.argmin(FixedDecoder(code).losses(margins), axis=0)
