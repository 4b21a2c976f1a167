"""A model as JSON values and plain arrays, and back."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.decoders.catalog import restored_decoder, stored_parameters
from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.core.own_parts import OWN
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.row_keys import RowKeys
from codesearch.learners.kernel.spec import packed, unpacked
from codesearch.learners.spec import Arrays
from codesearch.learners.views.catalog import restored_view
from codesearch.model.decisions.histograms import Histograms
from codesearch.model.decisions.lookups import TABLES, LabelCounts, Lookups
from codesearch.model.decisions.profile import Experience, Familiarity
from codesearch.model.decisions.track_record import TrackRecord
from codesearch.model.decisions.typical import Typical
from codesearch.model.dense.columns import STORED_SPECS, Block, Support
from codesearch.model.model import Model
from codesearch.model.routed.scorer import AnyModel, LearnedRows, RoutedModel
from codesearch.storage.routed_state import routed_from_state, routed_to_state

_PARTS: dict[str, Any] = {
    "histograms": Histograms,
    "typical": Typical,
    "record": TrackRecord,
    "familiarity": Familiarity,
}
State = tuple[dict[str, Any], Arrays]
Parts = dict[str, dict[str, Any]]


def experience_to_arrays(experience: Experience) -> Arrays:
    """Each is named after its part."""
    arrays = {} if experience.landmarks is None else packed("landmarks", experience.landmarks)
    arrays |= {name: np.array(getattr(experience, name)) for name in ("n_rows", "n_view_rows")}
    for name in _PARTS:
        if part := getattr(experience, name):
            arrays |= {f"{name}.{one.name}": getattr(part, one.name) for one in fields(part)}
    return arrays | (_lookup_arrays(experience.lookups) if experience.lookups else {})


def _lookup_arrays(lookups: Lookups) -> Arrays:
    arrays = {"lookups.worths": lookups.worths, "lookups.key_columns": lookups.key_columns}
    arrays |= {} if lookups.shares is None else {"lookups.shares": lookups.shares}
    for name, one in lookups.tables.items():
        arrays |= packed(f"{name}.table", one.table)
        arrays |= {
            f"{name}.keys": one.keys,
            f"{name}.settings": np.array([one.strength, one.power]),
        }
    return arrays


def _lookups_from(arrays: Arrays, n_classes: int) -> Lookups:
    tables, shares = {}, arrays.get("lookups.shares")
    for name in (one for one in TABLES if f"{one}.keys" in arrays):
        keys, table = arrays[f"{name}.keys"], sparse.csr_array(unpacked(f"{name}.table", arrays))
        if table.shape != (len(keys), n_classes):
            raise ValueError(f"the labels of its {name} do not fit the classes")
        tables[name] = LabelCounts(keys, table, *arrays[f"{name}.settings"].tolist())
    shares = None if shares is None else shares.reshape(n_classes)
    return Lookups(arrays["lookups.worths"], arrays["lookups.key_columns"], shares, tables)


def experience_from_arrays(arrays: Arrays, n_classes: int, n_features: int) -> Experience:
    """Raises ValueError or KeyError if the parts do not fit."""
    held = {name.partition(".")[0] for name in arrays}
    parts = {
        name: kind(*(arrays[f"{name}.{one.name}"] for one in fields(kind)))
        for name, kind in _PARTS.items()
        if name in held
    }
    found = Experience(
        int(arrays["n_rows"]),
        **parts,
        lookups=_lookups_from(arrays, n_classes) if "lookups" in held else None,
        landmarks=unpacked("landmarks", arrays) if "landmarks" in held else None,
        n_view_rows=int(arrays["n_view_rows"]),
    )
    positions = [one.positions for one in (found.histograms, found.typical) if one]
    if not (
        all(np.isin(one, np.arange(n_features)).all() for one in positions)
        and (not found.typical or len(found.typical.values) == n_classes)
        and len({one.shape for name, one in arrays.items() if name.startswith("record.")}) <= 1
    ):
        raise ValueError("what it keeps of its training does not fit the features and classes")
    return found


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
