"""A model as JSON values and plain arrays, and back."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.configs import ColumnConfig
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.own_parts import OWN
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.row_keys import RowKeys
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.known_decoders import restored_decoder, stored_parameters
from codesearch.learners.spec import Arrays
from codesearch.model.blocks import STORED_SPECS, Block
from codesearch.model.model import Model
from codesearch.model.routed_model import AnyModel, LearnedRows, RoutedModel
from codesearch.model.support import Support
from codesearch.storage.experience_state import experience_from_arrays, experience_to_arrays
from codesearch.storage.routed_state import routed_from_state, routed_to_state
from codesearch.views.catalog import restored_view

State = tuple[dict[str, Any], Arrays]
Parts = dict[str, dict[str, Any]]


def model_to_state(model: AnyModel) -> State:
    """The preprocessor and each part of the code, each with its own arrays."""
    (preprocessing, preprocessing_arrays), labels = model.preprocessor.to_state(), model.labels
    content = {
        "object_labels": labels.dtype == object,
        "layout": model.layout,
        "preprocessor": preprocessing,
    }
    plain_labels = np.array(labels.tolist()) if labels.dtype == object else labels
    parts: Parts = {
        "model": {"labels": plain_labels, "costs": model.costs, "rises": model.rises},
        "preprocessor": preprocessing_arrays,
    }
    if model.experience is not None:
        parts["experience"] = experience_to_arrays(model.experience)
    if isinstance(model, RoutedModel):
        content["routed"], parts["routed"] = routed_to_state(model.routed)
        parts["model"] |= {"origins": model.origins}
        parts["learned"] = vars(model.learned) | vars(model.learned.keys)
    else:
        content |= _dense_state(model, parts)
    return content, {
        f"{part}/{name}": array
        for part, named in parts.items()
        for name, array in named.items()
        if isinstance(array, np.ndarray)
    }


def _dense_state(model: Model, parts: Parts) -> dict[str, Any]:
    """Its JSON values. Its arrays go into `parts`."""
    code, decoder, support = model.code, model.decoding.decoder, model.support
    learned = decoder.state()
    parts |= {"code": vars(code), "decoder": learned, "support": vars(support) if support else {}}
    if any(is_ridge := [config.is_ridge for config in code.column_configs]):
        parts["ridge"] = {"columns": np.flatnonzero(is_ridge)}
    blocks = []
    for number, block in enumerate(model.blocks):
        settings, parts[f"columns{number}"] = block.spec.bank_state(block.bank)
        parts[f"view{number}"], parts[f"block{number}"] = block.view.state(), vars(block)
        config = asdict(code.column_configs[block.places[0]])
        del config["is_ridge"]  # A block may have columns of both kinds.
        blocks.append(settings | {"learner": block.learner, "config": config})
    return {
        "int8": model.is_int8,
        "columns": blocks,
        "decoder": stored_parameters(decoder)
        | {name: value for name, value in learned.items() if not isinstance(value, np.ndarray)},
        "inverse_temperature": model.decoding.inverse_temperature,
        "support": support and {"kind": support.kind, "kappa": support.kappa},
    }


def model_from_state(content: dict[str, Any], arrays: Arrays) -> AnyModel:
    """Raises ValueError, KeyError, TypeError or IndexError if the parts do not fit."""

    def part(name: str) -> dict[str, Any]:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    preprocessor = Preprocessor.from_state(content["preprocessor"], part("preprocessor"))
    labels, costs = arrays["model/labels"], arrays.get("model/costs")
    labels = labels.astype(object) if content["object_labels"] else labels
    if (rises := arrays.get("model/rises")) is not None:
        rises = rises.reshape(preprocessor.n_features_in)
    experience = None
    if part("experience"):
        sizes = len(labels), preprocessor.n_features_in
        experience = experience_from_arrays(part("experience"), *sizes)
    if "routed" in content:
        routed = routed_from_state(content["routed"], part("routed"), len(labels))
        origins, own = arrays["model/origins"].reshape(len(routed.vector_weights)), part("learned")
        keys = RowKeys(own["hashes"], own["cells"], own["copies"])
        learned = LearnedRows(keys, own["vectors"], own["shares"])
        whole = RoutedModel(
            labels,
            preprocessor,
            routed,
            origins,
            learned,
            costs,
            content["layout"],
            rises,
            experience,
        )
        blank = np.zeros((1, preprocessor.n_features_out))
        whole.answers_of(
            sparse.csr_array(blank) if preprocessor.gives_sparse else blank
        ).predicted.item()
        return whole
    blocks, configs, probes = [], {}, []
    for number, stored in enumerate(content["columns"]):
        config = ColumnConfig(**stored["config"])
        config = replace(config, settings=tuple((name, value) for name, value in config.settings))
        view = restored_view(config.view, part(f"view{number}"), preprocessor)
        width = view.width(preprocessor.n_features_out)
        bank = STORED_SPECS[stored["learner"]].load_bank(stored, part(f"columns{number}"), width)
        blocks.append(Block(view, bank, learner=stored["learner"], **part(f"block{number}")))
        # Shapes that disagree must fail now, not in the middle of a user's predictions.
        probes.append(bank.margins(np.zeros((1, width))))
        if len(probes[-1]) != len(blocks[-1].places):
            raise ValueError("the columns do not fit their places")
        configs.update(dict.fromkeys(blocks[-1].places.tolist(), config))
    for place in arrays.get("ridge/columns", np.arange(0)).tolist():
        configs[place] = replace(configs[place], is_ridge=True)
    code = CodingMatrix(**part("code"))
    if code.weights.shape != (code.n_columns,):
        raise ValueError("the weights do not fit the columns")
    code = code.configured([configs[place] for place in range(code.n_columns)])
    decoder = restored_decoder(code, content["decoder"] | part("decoder"))
    beta = float(content["inverse_temperature"])
    model = Model(
        labels,
        preprocessor,
        tuple(blocks),
        Decoding(decoder, beta, costs),
        content["support"] and Support(**content["support"], **part("support")),
        content["layout"],
        is_int8=bool(content.get("int8")),
        rises=rises,
        experience=experience,
    )
    probe = np.vstack(probes)
    is_whole = OWN not in content["decoder"].values()
    if len(probe) != code.n_columns or (
        is_whole and model.decoding.losses(probe).shape != (len(labels), 1)
    ):
        raise ValueError("the decoder does not fit the columns and the classes")
    return model
