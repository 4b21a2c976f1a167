"""A pretrained sentence encoder, fetched and run by ONNX Runtime. No code of its makers runs."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from codesearch.core import memo, progress, stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.lexicon import texts_of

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
_BATCH, _KEPT_TOGETHER = 32, 512
_MOST_REMEMBERED = 20_000  # vectors of the latest texts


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


@dataclass(frozen=True)
class Encoded:
    """A text's vector at unit length; zeros for an empty text."""

    position: int
    source: str  # a name on the Hugging Face hub, or a folder
    revision: str | None  # of a name
    sha256: str
    width: int
    recipe: Encoding

    kind = "encoded"

    @classmethod
    def of(cls, position: int, source: str) -> Self:
        """Fetches the encoder, if it is a name."""
        is_folder = Path(source).is_dir()
        network = _Network.load(str(Path(source).resolve()) if is_folder else source, None)
        recipe = recipe_of(network.source, network.folder, network.session)
        width = network.vectors(["a"], recipe).shape[1]
        return cls(position, network.source, network.revision, network.sha256, width, recipe)

    def near(self, place: Path) -> Self:
        """If its folder is gone, with one round this place whose path ends alike."""
        if self.revision or (old := Path(self.source)).is_dir():
            return self
        bases = place.resolve(), *place.resolve().parents
        paths = (
            base.joinpath(*old.parts[at:]) for base in bases for at in range(1, len(old.parts))
        )
        found = next((path for path in paths if (path / TOKENIZER).is_file()), old)
        return replace(self, source=str(found))

    @property
    def sizes(self) -> list[int]:
        """It is one part."""
        return [self.width]

    def __call__(self, column: Any) -> Array:
        (codes, texts), known = texts_of(column), self._known
        vectors = {text: known[text] for text in texts if text in known}
        # By length, so that many have equally many tokens.
        new = sorted({t for t in texts if t.strip()} - vectors.keys(), key=lambda t: (len(t), t))
        with progress.step(
            "Encoding the texts" if len(new) > _KEPT_TOGETHER else None, len(new)
        ) as step:
            for start in range(0, len(new), _KEPT_TOGETHER):
                some = new[start : start + _KEPT_TOGETHER]
                key = memo.key_of(partial(tuple, [self.sha256, str(self.recipe), *some]))
                found = memo.remembered(key, partial(self._network.vectors, some, self.recipe))
                vectors.update(zip(some, found, strict=True))
                step.advance(len(some))
        if len(known) + len(vectors) > _MOST_REMEMBERED:
            known.clear()
        known.update(vectors if len(vectors) <= _MOST_REMEMBERED else {})
        blank = np.zeros(self.width, np.float32)
        return np.array([vectors.get(text, blank) for text in texts])[codes]

    def unread(self, column: Any) -> Array:
        """Every text has a vector."""
        return np.zeros(len(column), bool)

    @cached_property
    def _known(self) -> dict[str, Array]:
        return {}

    @property
    def _network(self) -> "_Network":
        network = _Network.load(self.near(Path()).source, self.revision)
        if network.sha256 != self.sha256:
            raise InputError(
                f"The encoder {self.source} is not the one that the model was trained with: its "
                "files have changed. Put the old ones back, or train the model again."
            )
        return network


@dataclass(frozen=True)
class _Network:
    source: str
    revision: str | None
    folder: Path
    sha256: str
    session: Any
    tokenizers: Callable[[int], Any]  # for the most tokens of a text

    @staticmethod
    @lru_cache(2)
    def load(source: str, revision: str | None) -> "_Network":
        runtime, tokenizers = text_module("onnxruntime"), text_module("tokenizers")
        is_folder = Path(source).is_absolute() or source.startswith(".")
        folder = Path(source) if is_folder else fetched(source, revision)
        path = next((folder / name for name in NETWORKS if (folder / name).is_file()), None)
        if not (path and (folder / TOKENIZER).is_file()):
            raise InputError(
                f"The encoder {source} is missing, or lacks {TOKENIZER} or {NETWORKS[0]}. Put it "
                "there or beside the model, or train with one such as Xenova/all-MiniLM-L6-v2."
            )
        digest, options = hashlib.sha256(), runtime.SessionOptions()
        for part in (path, *sorted(path.parent.glob(f"{path.name}?data*")), folder / TOKENIZER):
            with part.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
        options.intra_op_num_threads = 1  # More would round differently on each machine.
        options.log_severity_level = 4  # Our own message has its errors.

        @cache
        def tokenizer(most_tokens: int) -> Any:
            own = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
            own.padding, own.truncation = None, tokenizers.Truncation(most_tokens)
            return own.compile()

        try:
            session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
            tokenizer(USUAL_TOKENS)
        except Exception as error:  # Neither library has a class of its own for a bad file.
            raise InputError(f"The encoder {source} is damaged: {error}. Get it again.") from error
        revision = None if is_folder else folder.name
        return _Network(source, revision, folder, digest.hexdigest(), session, tokenizer)

    def vectors(self, texts: list[str], recipe: Encoding) -> Array:
        """Texts go in with others of as many tokens, so that no padding can change a vector."""
        tokenizer, found = self.tokenizers(recipe["most_tokens"]), dict[int, Array]()
        whole = (recipe["prompt"] + text.encode(errors="ignore").decode() for text in texts)
        tokens = [tokenizer.encode(text).ids or [0] for text in whole]
        for length in set(map(len, tokens)):
            places = [at for at, own in enumerate(tokens) if len(own) == length]
            for some in (places[at : at + _BATCH] for at in range(0, len(places), _BATCH)):
                stopping.check()
                pooled = self._pooled(np.array([tokens[at] for at in some]), recipe)
                found.update(zip(some, pooled, strict=True))
        sums = np.array([found[at] for at in range(len(texts))], np.float32)
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)

    def _pooled(self, ids: Array, recipe: Encoding) -> Array:
        positions = 0 * ids + np.arange(ids.shape[1]) * recipe["counts_positions"]
        known = {"input_ids": ids, "attention_mask": 0 * ids + 1, "position_ids": positions}
        feed = {
            one.name: known.get(one.name, 0 * ids).astype("i4" if "int32" in one.type else "i8")
            for one in self.session.get_inputs()
        }
        try:
            output = self.session.run([recipe["output"]] if recipe["output"] else None, feed)[0]
        except Exception as error:
            raise InputError(
                f"The encoder {self.source} fails on a text of {ids.shape[1]} tokens: {error}. If "
                "it takes fewer, give that as max_seq_length in its sentence_bert_config.json."
            ) from error
        if output.ndim == 2:
            return np.asarray(output)
        return np.hstack([POOLINGS[name](output) for name in recipe["pooling"]])
