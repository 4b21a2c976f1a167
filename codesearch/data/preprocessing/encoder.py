"""A pretrained sentence encoder, run by ONNX Runtime. No code of its makers runs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from codesearch.core import memo, progress, stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.encoder_files import (
    NETWORKS,
    POOLINGS,
    TOKENIZER,
    USUAL_TOKENS,
    Encoding,
    fetched,
    recipe_of,
    text_module,
)
from codesearch.data.preprocessing.lexicon import texts_of

_BATCH, _KEPT_TOGETHER = 32, 512
_MOST_REMEMBERED = 20_000  # vectors of the latest texts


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
