"""A dense scorer as JSON values and plain arrays, and back."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from codesearch.codes.decoders.catalog import restored_decoder, stored_parameters
from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.core.own_parts import OWN
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.learners.spec import Arrays
from codesearch.learners.views.catalog import restored_view
from codesearch.model.dense.columns import STORED_SPECS, ColumnSet, Support
from codesearch.model.dense.scorer import DenseScorer
from codesearch.model.dense.shortcuts import Shortcuts
from codesearch.model.device.scorer import DeviceScorer
from codesearch.storage.flattening import part_of


def dense_to_state(scorer: DenseScorer) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its JSON values, and the arrays of each of its parts."""
    code, decoder, support = scorer.code, scorer.decoding.decoder, scorer.support
    learned, sets = decoder.state(), []
    parts = {"code": vars(code), "decoder": learned, "support": vars(support) if support else {}}
    parts["shortcuts"] = vars(scorer.shortcuts) if scorer.shortcuts else {}
    for number, one in enumerate(scorer.column_sets):
        settings, parts[f"columns{number}"] = one.spec.bank_state(one.bank)
        parts[f"view{number}"], parts[f"block{number}"] = one.view.state(), vars(one)
        config = asdict(code.column_configs[one.places[0]])
        sets.append(settings | {"learner": one.learner, "config": config})
    return {
        "int8": scorer.is_int8,
        "distilled": scorer.is_distilled,
        "columns": sets,
        "decoder": stored_parameters(decoder)
        | {name: value for name, value in learned.items() if not isinstance(value, np.ndarray)},
        "inverse_temperature": scorer.decoding.inverse_temperature,
        "support": support and {"kind": support.kind, "kappa": support.kappa},
    }, parts


def dense_from_state(
    content: dict[str, Any],
    arrays: Arrays,
    preprocessor: Preprocessor,
    kind: type[DenseScorer] = DenseScorer,
) -> DenseScorer:
    """Raises ValueError, KeyError, TypeError or IndexError if the parts do not fit."""
    part, sets, configs, probes = partial(part_of, arrays), [], {}, []
    for number, stored in enumerate(content["columns"]):
        config = ColumnConfig(**stored["config"])
        config = replace(config, settings=tuple((name, value) for name, value in config.settings))
        view = restored_view(config.view, part(f"view{number}"), preprocessor)
        width = view.width(preprocessor.n_features_out)
        bank = STORED_SPECS[stored["learner"]].load_bank(stored, part(f"columns{number}"), width)
        sets.append(ColumnSet(view, bank, learner=stored["learner"], **part(f"block{number}")))
        # Shapes that disagree must fail now, not in the middle of a user's predictions.
        probes.append(bank.margins(np.zeros((1, width))))
        if len(probes[-1]) != len(sets[-1].places):
            raise ValueError("the columns do not fit their places")
        configs.update(dict.fromkeys(sets[-1].places.tolist(), config))
    code = CodingMatrix(**part("code"))
    if code.weights.shape != (code.n_columns,):
        raise ValueError("the weights do not fit the columns")
    code = code.configured([configs[place] for place in range(code.n_columns)])
    decoder = restored_decoder(code, content["decoder"] | part("decoder"))
    decoding = Decoding(decoder, float(content["inverse_temperature"]), arrays.get("model/costs"))
    probe, is_whole = np.vstack(probes), OWN not in content["decoder"].values()
    if len(probe) != code.n_columns or (
        is_whole and decoding.losses(probe).shape != (len(arrays["model/labels"]), 1)
    ):
        raise ValueError("the decoder does not fit the columns and the classes")
    support = content["support"] and Support(**content["support"], **part("support"))
    shortcuts = Shortcuts(**own) if (own := part("shortcuts")) else None
    if shortcuts and (
        sorted(shortcuts.order) != [*range(len(sets))] or len(shortcuts.leads) != len(sets) - 1
    ):
        raise ValueError("the shortcuts do not fit the columns")
    return kind(
        tuple(sets),
        decoding,
        support,
        None,
        bool(content.get("int8")),
        content["distilled"],
        shortcuts,
    )


device_from_state = partial(dense_from_state, kind=DeviceScorer)
