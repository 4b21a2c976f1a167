"""Fetches a sentence encoder's files, and reads from them how its makers get a text's vector."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError

NETWORKS, TOKENIZER = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"
USUAL_TOKENS = 256
# From texts × tokens × numbers. The names and their order are those of Sentence Transformers.
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=1) / np.sqrt(tokens.shape[1]),
    "weightedmean": lambda tokens: np.average(tokens, 1, 1 + np.arange(tokens.shape[1])),
    "lasttoken": lambda tokens: tokens[:, -1],
}
_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_ANOTHER = "Export it whole with Optimum, or use another, such as Xenova/all-MiniLM-L6-v2."


class Encoding(TypedDict):
    """A model stores this, so that it needs only the network and the tokenizer to predict."""

    output: str | None  # None is the first
    pooling: list[str]
    most_tokens: int
    prompt: str
    counts_positions: bool


def recipe_of(source: str, folder: Path, session: Any) -> Encoding:
    """A folder that says nothing pools by the mean, as it would in Sentence Transformers."""
    if strange := sorted({one.name for one in session.get_inputs()} - _INPUTS):
        raise InputError(f"The encoder {source} needs the input {strange[0]!r}. {_ANOTHER}")
    read = partial(_settings, source, folder)
    config, is_name = read("config.json", {}), Path(source) != folder
    if is_name and not read("modules.json", []):  # A conversion names the model that it is of.
        read = partial(_settings, config.get("_name_or_path") or source, None)
    outputs = {one.name: len(one.shape) for one in session.get_outputs()}
    output = "sentence_embedding" if "sentence_embedding" in outputs else next(iter(outputs))
    steps = {one["type"].rpartition(".")[2]: one["path"] for one in read("modules.json", [])}
    pooling = read(f"{steps.get('Pooling', '1_Pooling')}/config.json", {})
    modes = [key[13:] for key, is_on in pooling.items() if key[:13] == "pooling_mode_" and is_on]
    modes = np.ravel(pooling.get("pooling_mode", modes)).tolist()
    modes = [one.removesuffix("_tokens").removesuffix("_token") for one in modes]
    prompts = read("config_sentence_transformers.json", {})
    prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")
    if outputs[output] != 2:
        lacking = steps.keys() - {"Transformer", "Pooling", "Normalize"} | {*modes} - {*POOLINGS}
        if lacking or (prompt and not pooling.get("include_prompt", True)):
            step = min(lacking, default="include_prompt")
            raise InputError(f"The network of {source} lacks its step {step!r}. {_ANOTHER}")
        if is_name and not modes:
            raise InputError(
                f"The encoder {source} does not say how its tokens are pooled. Copy it to a "
                "folder, with the 1_Pooling/config.json of its makers."
            )
    most = min(USUAL_TOKENS, config.get("max_position_embeddings", np.inf) - 2)
    most = read("sentence_bert_config.json", {}).get("max_seq_length") or most
    pooled = [one for one in POOLINGS if one in modes] or ["mean"]
    return Encoding(
        output=output, pooling=pooled, most_tokens=most, prompt=prompt, counts_positions=True
    )


def _settings(source: str, folder: Path | None, name: str, default: Any) -> Any:
    """The content of one of its JSON files, from its folder or from the hub."""
    path = Path(source, name) if Path(source) == folder else _fetched_file(source, name, folder)
    try:
        return json.loads(path.read_bytes()) if path and path.is_file() else default
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Get the encoder again.") from error


def _fetched_file(source: str, name: str, snapshot: Path | None) -> Path | None:
    """None if the hub does not give it."""
    hub = text_module("huggingface_hub")
    with suppress(Exception):  # Its errors come from several libraries.
        return Path(hub.hf_hub_download(source, name, revision=snapshot and snapshot.name))
    return None


def fetched(name: str, revision: str | None) -> Path:
    """The snapshot's folder, which is named after its revision.

    A revision comes from a saved model, which must not start a download.
    """
    download = partial(
        text_module("huggingface_hub").hf_hub_download, name, local_files_only=bool(revision)
    )
    try:
        folder = Path(download(TOKENIZER, revision=revision)).parent
        download(NETWORKS[0], revision=folder.name)
    except Exception as error:
        raise InputError(
            f"The model's encoder is missing on this machine. Fetch it with `hf download {name} "
            f"--include {TOKENIZER} --include '{NETWORKS[0]}*' --revision {revision}`."
            if revision
            else f"The encoder {name} is no folder, and could not be fetched from the Hugging "
            f"Face hub ({type(error).__name__}). Check the name and the network, or give a folder "
            f"with {TOKENIZER} and {NETWORKS[0]}."
        ) from error
    if not revision:  # A large network has its weights beside it.
        _fetched_file(name, f"{NETWORKS[0]}_data", folder)
    return folder


def text_module(name: str) -> Any:
    """One of the text extra."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f'An encoder needs {name}. Run `pip install ".[text]"` in the checkout.'
        ) from error
