"""A fitted classifier as JSON values and plain arrays, and back."""

from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.decoders.decoder import Decoder
from codesearch.learners.registry import NATIVE
from codesearch.model.classifier import ECOCClassifier
from codesearch.model.training import Support
from codesearch.storage.bank_state import Arrays, bank_from_state, bank_to_state
from codesearch.storage.documents import plain

_PARAMETERS = ("scale", "memory")  # The threads belong to a machine, not to the model.
_DECODER_VALUES = ("name", "loss", "sharpness", "blend")
_SUPPORT_ARRAYS = ("row_caps", "row_counts", "row_alphas", "column_caps")


def model_to_state(model: ECOCClassifier) -> tuple[dict[str, Any], Arrays]:
    """The preprocessor, the columns and the decoder, each with its own arrays."""
    preprocessing, preprocessing_arrays = model._preprocessor.to_state()
    columns, column_arrays = bank_to_state(model._bank)
    decoder, support, labels = model._decoder, model._support, model.classes_
    learner = {"name": type(model._learner).__name__, "parameters": _parameters(model._learner)}
    weights = model.class_weight
    content = {
        "parameters": {name: getattr(model, name) for name in _PARAMETERS}
        | {"random_state": _parameters(model)["random_state"]},
        "design": model.code if isinstance(model.code, str) else None,
        "class_weight": weights if isinstance(weights, str | None) else list(weights.items()),
        "object_labels": labels.dtype == object,
        "layout": model._layout,
        "preprocessor": preprocessing,
        # A list of blocks, so that columns with other learners or settings can follow.
        "columns": [columns | {"learner": learner, "n_columns": model.code_matrix_.shape[1]}],
        "decoder": {name: getattr(decoder, name) for name in _DECODER_VALUES},
        "support": support and {"kind": support.kind, "kappa": support.kappa},
    }
    parts: dict[str, dict[str, Any]] = {
        "model": {
            "labels": np.array(labels.tolist()) if labels.dtype == object else labels,
            "costs": model._costs,
        },
        "preprocessor": preprocessing_arrays,
        "columns0": column_arrays,
        "code": vars(decoder.code),
        "decoder": {"weights": decoder.weights, "biases": decoder.biases},
        "support": {name: getattr(support, name, None) for name in _SUPPORT_ARRAYS},
    }
    arrays = {
        f"{part}/{name}": array
        for part, named in parts.items()
        for name, array in named.items()
        if array is not None
    }
    return plain(content), arrays


def model_from_state(content: dict[str, Any], arrays: Arrays) -> ECOCClassifier:
    """Raises ValueError, KeyError, TypeError or IndexError if the parts do not fit."""

    def part(name: str) -> dict[str, Any]:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    preprocessor = Preprocessor.from_state(content["preprocessor"], part("preprocessor"))
    (columns,) = content["columns"]
    bank = bank_from_state(columns, part("columns0"), preprocessor.n_features_out)
    code, weights = CodingMatrix(**part("code")), content["class_weight"]
    decoder = Decoder(code, **content["decoder"], **part("decoder"))
    labels: Array = arrays["model/labels"]
    costs = arrays.get("model/costs")
    model = ECOCClassifier(
        NATIVE[columns["learner"]["name"]](**columns["learner"]["parameters"]),
        content["design"] or code.as_parameter,
        decoder=decoder.name,
        loss=decoder.loss,
        class_weight=dict(weights) if isinstance(weights, list) else weights,
        costs=costs,
        **content["parameters"],
    )
    support = content["support"] and Support(**content["support"], **part("support"))
    labels = labels.astype(object) if content["object_labels"] else labels
    model._assemble(labels, preprocessor, bank, decoder, costs, support)
    model._layout = content["layout"]
    # Shapes that disagree must fail now, not in the middle of a user's predictions.
    probe = bank.margins(np.zeros((1, preprocessor.n_features_out)))
    if decoder.losses(probe).shape != (len(labels), 1):
        raise ValueError("the decoder does not fit the classes")
    return model


def _parameters(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    return parameters
