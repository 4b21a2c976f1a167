"""The flags of `optimize`, which are also the keys of a batch file. Nothing heavy is imported."""

import re
from collections.abc import Iterator
from dataclasses import field, fields, make_dataclass, replace
from pathlib import Path
from typing import Any

from codesearch.core.declarations import SearchParameters
from codesearch.core.names import DESIGNS, EXAMPLES, OBJECTIVES
from codesearch.core.read_options import Flag, ReadOptions

_OWN_METRIC = re.compile(r"\.py(:\w*)?$", re.IGNORECASE)


def _declared_flags(declarations: Any) -> Iterator[tuple[str, Flag]]:
    """Each flag by name, with what it leaves to its setting filled in."""
    for setting in fields(declarations):
        for place, flag in enumerate(setting.metadata["flags"]):
            if place == 0 and flag.default is None:
                flag = replace(flag, default=setting.default)
            text = flag.help or re.split(r"(?<=\.)\s", setting.metadata["doc"])[0]
            yield flag.name or setting.name, replace(flag, help=text)


def _type_of(flag: Flag) -> Any:
    if flag.kind is tuple:
        return tuple[str, ...]
    return (str if isinstance(flag.kind, tuple) else flag.kind) | None


FLAGS = {
    "data": Flag(str, "FILE", "Labelled rows to train on."),
    "example": Flag(EXAMPLES, None, "Use built-in data instead."),
    "test": Flag(str, "FILE", "Labelled rows that are used only to report an error."),
    **dict(_declared_flags(SearchParameters)),
    **dict(_declared_flags(ReadOptions)),
}
_FlagValues: Any = make_dataclass(
    "_FlagValues",
    [(name, _type_of(flag), field(default=flag.default)) for name, flag in FLAGS.items()],
    bases=(ReadOptions,),
    frozen=True,
    kw_only=True,
)


class RunOptions(_FlagValues):
    """Everything that describes one run: a frozen dataclass with a field for each flag."""

    def parameters(self) -> dict[str, Any]:
        """The flags' values, under the names of the settings that they give."""
        values = {}
        for setting in fields(SearchParameters):
            for flag in setting.metadata["flags"][:1]:
                value = getattr(self, flag.name or setting.name)
                values[setting.name] = not value if flag.name == f"no_{setting.name}" else value
        return values

    def arguments(self) -> list[str]:
        """The flags that differ from their defaults, as they would be typed."""
        words = []
        for name, flag in FLAGS.items():
            value = getattr(self, name)
            if value is True:
                words.append(flag_of(name))
            elif value != flag.default or name == "seed":
                for item in value if isinstance(value, tuple) else (value,):
                    words += [flag_of(name), str(item)]
        return words

    def files(self, base: Path = Path()) -> dict[str, str]:
        """The options that name a file, a folder or a run, with its path from `base`."""
        names = ["data", "test", "labels", "costs", "start_from", "scheme"]
        names += ["encoder"] * bool(
            self.encoder and (base / Path(self.encoder).expanduser()).is_dir()
        )
        names += ["code"] * (self.code not in DESIGNS) + list(self.own_parts())
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def own_parts(self) -> dict[str, str]:
        """The options that name a Python file, with what the file must define."""
        names = ("code", "decoder", "loss", "method", "moves", "views")
        own = [name for name in names if (getattr(self, name) or "").lower().endswith(".py")]
        own += ["objective"] * (self.objective not in OBJECTIVES)
        own += ["metric"] * bool(_OWN_METRIC.search(self.metric))
        return {name: "design" if name == "code" else name for name in own}


def flag_of(name: str) -> str:
    """--max-columns for max_columns."""
    return "--" + name.replace("_", "-")
