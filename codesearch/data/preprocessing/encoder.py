"""A pretrained sentence encoder, run by ONNX Runtime. Only its weights and tokenizer are read."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from codesearch.core import memo, progress, stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.lexicon import texts_of

_NETWORKS, _TOKENIZER = ("onnx/model.onnx", "model.onnx"), "tokenizer.json"
_MOST_TOKENS, _BATCH, _KEPT_TOGETHER = 256, 32, 512
_MOST_REMEMBERED = 20_000  # vectors of the latest texts


@dataclass(frozen=True)
class Encoded:
    """The mean of a text's token vectors, at unit length; zeros for an empty text."""

    position: int
    source: str  # a name on the Hugging Face hub, or a folder
    revision: str | None  # of a name
    sha256: str
    width: int

    kind = "encoded"

    @classmethod
    def of(cls, position: int, source: str) -> Self:
        """Fetches the encoder, if it is a name."""
        is_folder = Path(source).is_dir()
        network = _Network.load(str(Path(source).resolve()) if is_folder else source, None)
        width = network.vectors(["a"]).shape[1]
        return cls(position, network.source, network.revision, network.sha256, width)

    @property
    def sizes(self) -> list[int]:
        """It is one part."""
        return [self.width]

    def __call__(self, column: Any) -> Array:
        (codes, texts), known = texts_of(column), self._known
        vectors = {text: known[text] for text in texts if text in known}
        # By length, so that a batch needs little padding.
        new = sorted({t for t in texts if t.strip()} - vectors.keys(), key=lambda t: (len(t), t))
        with progress.step(
            "Encoding the texts" if len(new) > _KEPT_TOGETHER else None, len(new)
        ) as step:
            for start in range(0, len(new), _KEPT_TOGETHER):
                some = new[start : start + _KEPT_TOGETHER]
                key = memo.key_of(partial(tuple, [self.sha256, *some]))
                found = memo.remembered(key, partial(self._network.vectors, some))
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
        network = _Network.load(self.source, self.revision)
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
    sha256: str
    session: Any
    tokenizer: Any

    @staticmethod
    @lru_cache(2)
    def load(source: str, revision: str | None) -> "_Network":
        runtime, tokenizers = _module("onnxruntime"), _module("tokenizers")
        is_folder = Path(source).is_absolute() or source.startswith(".")
        folder = Path(source) if is_folder else _fetched(source, revision)
        paths = [folder / name for name in _NETWORKS if (folder / name).is_file()]
        if not (paths and (folder / _TOKENIZER).is_file()):
            raise InputError(
                f"The encoder {source} is missing, or lacks {_TOKENIZER} or {_NETWORKS[0]}. Put "
                "it there, or train with an ONNX encoder, such as Xenova/all-MiniLM-L6-v2."
            )
        network, tokens = paths[0].read_bytes(), (folder / _TOKENIZER).read_bytes()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # More would round differently on each machine.
        try:
            session = runtime.InferenceSession(network, options, ["CPUExecutionProvider"])
            tokenizer = tokenizers.Tokenizer.from_str(tokens.decode())
        except Exception as error:  # Neither library has a class of its own for a bad file.
            raise InputError(f"The encoder {source} is damaged: {error}. Get it again.") from error
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MOST_TOKENS)
        digest = hashlib.sha256(network + tokens).hexdigest()
        return _Network(
            source, None if is_folder else folder.name, digest, session, tokenizer.compile()
        )

    def vectors(self, texts: list[str]) -> Array:
        parts = []
        for start in range(0, len(texts), _BATCH):
            stopping.check()
            tokens = [self.tokenizer.encode(text).ids for text in texts[start : start + _BATCH]]
            mask = np.arange(max(1, *map(len, tokens))) < np.array(list(map(len, tokens)))[:, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate(tokens)
            known = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            feed = {one.name: known.get(one.name, 0 * ids) for one in self.session.get_inputs()}
            output = self.session.run(None, feed)[0]
            parts.append((output * mask[:, :, None]).sum(axis=1) if output.ndim == 3 else output)
        sums = np.vstack(parts).astype(np.float32)
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)


def _fetched(name: str, revision: str | None) -> Path:
    """The snapshot's folder, which is named after its revision.

    A revision comes from a saved model, which must not start a download.
    """
    download = partial(
        _module("huggingface_hub").hf_hub_download, name, local_files_only=bool(revision)
    )
    try:
        folder = Path(download(_TOKENIZER, revision=revision)).parent
        download(_NETWORKS[0], revision=folder.name)
    except Exception as error:  # Its errors come from several libraries.
        raise InputError(
            f"The model's encoder is missing on this machine. Fetch it with `hf download {name} "
            f"{_TOKENIZER} {_NETWORKS[0]} --revision {revision}`."
            if revision
            else f"The encoder {name} is no folder, and could not be fetched from the Hugging "
            f"Face hub ({type(error).__name__}). Check the name and the network, or give a folder "
            f"with {_TOKENIZER} and {_NETWORKS[0]}."
        ) from error
    return folder


def _module(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f'An encoder needs {name}. Run `pip install ".[text]"` in the checkout.'
        ) from error
