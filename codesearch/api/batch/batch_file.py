"""Reads a batch file into jobs, and checks all of it before any of them starts."""

import glob
import itertools
import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from codesearch.api.batch.trials import Trial
from codesearch.api.runs.from_flags import code_input, plain_settings
from codesearch.api.runs.optimize import resumed_options
from codesearch.core.checks import check_choice, check_positive, suggestion
from codesearch.core.errors import InputError
from codesearch.core.options import FLAGS, RunOptions
from codesearch.learners.catalog import DEFAULT
from codesearch.storage.documents import checksum
from codesearch.storage.migrations import stored_job_name
from codesearch.storage.part_file import compile_part, file_and_name

Item = TypeVar("Item")

MAX_JOBS = 100_000
_KINDS = {name: flag.kind for name, flag in FLAGS.items()} | {"timeout": float}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}
_SECTIONS = ("defaults", "grid", "job")
_GRACE = 60.0  # seconds that a job with `time` gets for its final fit, beyond twice that time


@dataclass(frozen=True)
class BatchJob:
    """One run. `options` has paths as the file gives them, and `paths` where they are."""

    name: str
    options: RunOptions
    paths: dict[str, str]
    timeout: float | None
    trial: Trial | None = None  # In a comparison, the job is this one fold.


def read_jobs(file: str | Path) -> list[BatchJob]:
    """The grid's jobs, then the listed ones. A job that is given twice runs once."""
    path = Path(file)
    with _toml(path) as content:
        jobs = [job_of(settings, path.parent) for settings in _expanded(content, path.parent)]
    return list({job.name: job for job in jobs}.values())


def read_methods(path: Path) -> dict[str, dict[str, Any]]:
    """Each [name] of a file, with its checked keys. Their paths start at the file."""
    named = {}
    with _toml(path) as content:
        for name, table in content.items():
            own = {key: value for key, (value,) in _table(table, f"[{name}]").items()}
            files = RunOptions(**{key: own[key] for key in own.keys() - {"timeout"}}).files(
                path.parent
            )
            named[name] = own | {
                k: str(path.parent / Path(p).expanduser()) for k, p in files.items()
            }
    return named


@contextmanager
def _toml(path: Path) -> Iterator[dict[str, Any]]:
    """The file's content. An error in the block names the file."""
    try:
        yield tomllib.loads(_text_of(path))
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs quotes, and a path with backslashes needs single ones."
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def in_shard(jobs: list[Item], shard: str | None) -> list[Item]:
    """For "I/N", every N-th job from the I-th."""
    match = re.fullmatch(r"(\d+)/(\d+)", shard or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"The shard is {shard!r}. Write it as I/N, with I from 1 to N.")
    return jobs[int(match[1]) - 1 :: int(match[2])]


def _text_of(path: Path) -> str:
    try:
        raw = path.read_bytes()
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text. Save it as UTF-8.") from None


def _expanded(content: dict[str, Any], base: Path) -> Iterator[dict[str, Any]]:
    for name in content:
        check_choice("A section", name, _SECTIONS)
    defaults, listed = _table(content.get("defaults", {}), "[defaults]"), content.get("job", [])
    if not isinstance(listed, list):
        raise InputError("A job's heading needs double brackets. Write [[job]].")
    tables = [_table(content["grid"], "[grid]", is_grid=True)] if content.get("grid") else []
    tables += [_table(job, f"[[job]] number {number}") for number, job in enumerate(listed, 1)]
    if not tables:
        raise InputError("It has no jobs. Add a [grid] or a [[job]].")
    n_jobs = 0
    for table in tables:
        axes = defaults | table
        if "data" in axes:
            axes["data"] = [found for pattern in axes["data"] for found in _matches(pattern, base)]
        n_jobs += math.prod(map(len, axes.values()))
        if n_jobs > MAX_JOBS:
            raise InputError(f"It has over {MAX_JOBS:,} jobs, which is the limit. Split it.")
        yield from (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))


def _table(table: Any, place: str, is_grid: bool = False) -> dict[str, list[Any]]:
    """Each key with its checked values: several in the grid, and one elsewhere."""
    if not isinstance(table, dict):
        raise InputError(f"{place} must be a table of key = value lines.")
    checked = {}
    for key, value in table.items():
        name = key.lstrip("-").replace("-", "_")
        if name not in _KINDS:
            hint = suggestion(name, _KINDS) or suggestion(name.upper(), _KINDS)
            raise InputError(
                f"{place} has the unknown key {key!r}.{hint} Keys are optimize's flags."
            )
        values = value if is_grid and isinstance(value, list) else [value]
        if not values:
            raise InputError(f"{key} in {place} is an empty list. Give it a value, or remove it.")
        checked[name] = [_value(f"{key} in {place}", _KINDS[name], one) for one in values]
    return checked


def _value(place: str, kind: Any, value: Any) -> Any:
    if isinstance(kind, tuple):
        check_choice(place, value, kind)
        return value
    if kind is tuple:
        return tuple(map(str, value if isinstance(value, list) else [value]))
    if kind is str and isinstance(value, dict):
        return ",".join(f"{name}={number}" for name, number in value.items())
    if type(value) is kind or (type(value) is int and kind in (float, str)):
        return kind(value)
    hint = " Lists of values belong in [grid]." * isinstance(value, list)
    raise InputError(f"{place} is {value!r}. It must be {_KIND_NAMES.get(kind, 'text')}.{hint}")


def _matches(pattern: str, base: Path) -> list[str]:
    if (base / Path(pattern).expanduser()).exists():
        return [pattern]
    found = sorted(glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True))  # noqa: PTH207
    if not found:
        raise InputError(f"No file matches data = {pattern!r}. Paths start at the batch file.")
    return found


def job_of(settings: dict[str, Any], base: Path) -> BatchJob:
    """The job of these keys, checked. Its paths start at `base`."""
    timeout = settings.pop("timeout", None)
    options = RunOptions(**settings)
    if (options.data is None) == (options.example is None):
        raise InputError(f"The job {settings} needs either data or example. Give it one.")
    plain_settings(options)
    paths = {
        name: str((base / Path(p).expanduser()).resolve())
        for name, p in options.files(base).items()
    }
    for name, part in options.own_parts().items():
        is_file = name == "metric" or settings[name].endswith(".py") or Path(paths[name]).exists()
        compile_part(paths[name] if is_file else settings[name], part)
    if "code" in paths and not Path(paths["code"]).exists():
        code_input(settings["code"])
    for name, path in paths.items():
        if not Path(file_and_name(path)[0]).exists():
            hint = "Check the path." if base == Path() else "Paths start at the batch file."
            raise InputError(f"There is no file for {name} = {settings[name]!r}. {hint}")
    if timeout is not None:
        check_positive("timeout", timeout)
    elif options.time is not None:
        timeout = 2 * options.time + _GRACE
    return BatchJob(_name_of(options), options, paths, timeout)


def _name_of(options: RunOptions) -> str:
    """It follows from the settings alone, so editing the file leaves other jobs' folders."""
    source = re.sub(r"\W+", "_", Path(options.data or options.example or "").stem)[:40]
    mark = checksum(replace(options, jobs=-1).arguments())[:8]
    return f"{source}-{options.learner or DEFAULT}-seed{options.seed}-{mark}"


def in_folders(jobs: list[BatchJob], out: Path) -> list[BatchJob]:
    """The jobs, each with the name and the settings of the folder that was begun for it."""
    found = {}
    for job in jobs:
        name = stored_job_name(out, job.name, job.options)
        given = {
            key: value for key, value in vars(job.options).items() if value != FLAGS[key].default
        }
        found[name] = replace(job, name=name)
        with suppress(InputError):  # A damaged checkpoint fails its own job, and not the batch.
            found[name] = replace(found[name], options=resumed_options(given, out / name))
    return list(found.values())
