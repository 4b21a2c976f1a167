"""The checkpoint: what a search needs to go on exactly as if it had never stopped."""

import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.options import flag_of
from codesearch.search.state import SearchState
from codesearch.storage.documents import checksum, read_document, write_document
from codesearch.storage.matrix_file import write_code
from codesearch.storage.migrations import (
    checkpoint_from_version_1,
    checkpoint_from_version_2,
    flags_from_version_3,
    identity_from_version_3,
    settings_from_identity,
    with_defaults,
)
from codesearch.storage.model_file import MATRIX, MODEL
from codesearch.storage.run_folder import CHECKPOINT, read_record
from codesearch.training.dense.learner_plans import Tuned
from codesearch.training.method import Journal

FORMAT_VERSION = 4
_SECONDS_BETWEEN = 2.0
_REMEDY = "Start the run again with --force."


class Checkpoint(Journal):
    """`identity` must be the same for a resume, which takes left-out flags from `settings`."""

    def __init__(self, folder: Path, identity: dict[str, Any], settings: dict[str, Any]) -> None:
        self._folder, self._identity, self._settings = folder, identity, settings
        self._stages: dict[str, tuple[Tuned, SearchState | None]] = {}
        self._written = 0.0

    def resume(self, max_evaluations: int | None) -> None:
        """Take up the folder's checkpoint, if it has one."""
        if (stored := read_checkpoint(self._folder)) is None:
            return
        then = with_defaults(stored["identity"], self._identity)
        if not self._has_results(stored["stages"]) and then != self._identity:
            return  # Nothing is lost by starting afresh, and the change may be the fix of a fault.
        check_same_run(self._folder, then, self._identity)
        for learner, (tuned, state) in stored["stages"].items():
            self._stages[learner] = tuned, state and SearchState.from_json(state)
            if state and max_evaluations is not None and len(state["seen"]) > max_evaluations:
                raise InputError(
                    f"The run in {self._folder} has scored {len(state['seen']):,} matrices, more "
                    f"than --evaluations {max_evaluations}. A resumed budget can only grow."
                )

    def recall(self, learner: str) -> tuple[Tuned | None, SearchState | None]:
        tuned, state = self._stages.get(learner, (None, None))
        return tuned, state and state.copy()

    def keep(self, learner: str, tuned: Tuned, state: SearchState | None) -> None:
        self._stages[learner] = tuned, state and state.copy()
        if state is None or time.monotonic() - self._written > _SECONDS_BETWEEN:
            self.write()

    def flush(self, best: CodingMatrix, labels: Array) -> None:
        self.write()
        if not (self._folder / MODEL).exists():  # Beside a model stands that model's matrix.
            write_code(self._folder / MATRIX, best, labels[best.row_classes])

    def discard_if_empty(self) -> None:
        """A run that failed before it had searched must not stand in the way of the next."""
        if not self._has_results(self._stages):
            (self._folder / CHECKPOINT).unlink(missing_ok=True)

    def write(self) -> None:
        """Store the last point to resume from."""
        stages = {
            learner: [tuned, state and state.to_json()]
            for learner, (tuned, state) in self._stages.items()
        }
        content = {"identity": self._identity, "settings": self._settings, "stages": stages}
        content["sha256"] = checksum(content)  # type: ignore[assignment]
        write_document(self._folder / CHECKPOINT, "checkpoint", FORMAT_VERSION, content)
        self._written = time.monotonic()

    def _has_results(self, stages: dict[str, Any]) -> bool:
        return any(state for _, state in stages.values()) or (self._folder / MODEL).exists()


def read_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The identity, the settings and the stages of the folder's checkpoint, if it has one."""
    if not (path := folder / CHECKPOINT).exists():
        return None
    stored, version = read_document(path, "checkpoint", FORMAT_VERSION, _REMEDY)
    if stored.pop("sha256", None) != checksum(stored):
        raise InputError(f"{path} is damaged. {_REMEDY}")
    if version == 1:
        stored = checkpoint_from_version_1(stored)
    if version <= 2:
        stored = checkpoint_from_version_2(stored)
        recorded: dict[str, Any] = {}
        with suppress(InputError):
            recorded = asdict(read_record(folder).settings)
        stored["settings"] = settings_from_identity(stored["identity"], recorded)
    if version <= 3:
        stored["identity"] = identity_from_version_3(stored["identity"])
        stored["settings"] = flags_from_version_3(stored["settings"])
    return stored


def check_same_run(folder: Path, then: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to resume with other data or settings, and say what differs."""
    differences = []
    for name in then.keys() & now.keys():
        if then[name] != now[name]:
            is_file = any(str(side[name]).startswith("sha256:") for side in (then, now))
            change = (
                "has other contents" if is_file else f"was {then[name]}, and is now {now[name]}"
            )
            differences.append(f"{flag_of(name)} {change}")
    if differences:
        raise InputError(
            f"The run in {folder} cannot be resumed: {'; '.join(sorted(differences))}. "
            "Repeat its command, or choose another --out."
        )
