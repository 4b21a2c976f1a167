"""The flags of `optimize`, which are also the keys of a batch file. Nothing heavy is imported."""

from dataclasses import dataclass, field, fields
from typing import Any

from codesearch.core.names import (
    DECODERS,
    DESIGNS,
    EXAMPLES,
    LEARNERS,
    LOSS_NAMES,
    METHODS,
    METRICS,
    OBJECTIVES,
    VIEWS,
)


def _flag(kind: Any, metavar: str | None, text: str, default: Any = None) -> Any:
    """`kind` is a type, or a tuple of choices. The type `tuple` takes many values."""
    return field(default=default, metadata={"kind": kind, "metavar": metavar, "help": text})


@dataclass(frozen=True)
class ReadFlags:
    """What a data file can leave open."""

    target: str | None = _flag(str, "NAME", "The label column (name or number) or array.")
    features: str | None = _flag(str, "NAME", "The feature array of an NPZ or MAT file.")
    labels: str | None = _flag(str, "FILE", "A separate file of labels.")
    groups: str | None = _flag(
        str, "NAME", "What names the rows that are never split, or none.  [default: found]"
    )
    row_weights: str | None = _flag(str, "NAME", "A column or array of weights for the rows.")
    drop: tuple[str, ...] = _flag(tuple, "NAME", "Columns to leave out.", ())
    keep: tuple[str, ...] = _flag(
        tuple, "NAME", "Columns to use though they look like IDs or clocks.", ()
    )
    text: tuple[str, ...] = _flag(tuple, "NAME", "Columns to read as categories.", ())
    sheet: str | None = _flag(str, "NAME", "The sheet of a workbook (name or number).")
    header: str | None = _flag(("yes", "no"), None, "Whether the first row holds names.")
    decimal: str | None = _flag((".", ","), None, "The decimal mark.")
    encoding: str | None = _flag(str, "NAME", "The text encoding, such as cp1251.")

    def read_options(self) -> Any:
        """The readers' form of these flags."""
        from codesearch.data.readers import ReadOptions

        return ReadOptions(**{one.name: getattr(self, one.name) for one in fields(ReadFlags)})


@dataclass(frozen=True)
class SearchFlags:
    """What to search on, and how."""

    data: str | None = _flag(str, "FILE", "Labelled rows to train on.")
    example: str | None = _flag(EXAMPLES, None, "Use built-in data instead.")
    test: str | None = _flag(str, "FILE", "Labelled rows that are used only to report an error.")
    learner: str | None = _flag(
        (*LEARNERS, "auto"), None, "What trains each column.  [default: kernel]"
    )
    views: str | None = _flag(
        str,
        "LIST|FILE",
        f"auto, none, some of {','.join(VIEWS)}, or a .py file.  [default: by the learner]",
    )
    columns: int | None = _flag(int, "N", "The exact length of the code.")
    max_columns: int | None = _flag(int, "N", "A hard limit on the length.")
    max_cost: float | None = _flag(
        float, "N", "A limit on multiply-adds per prediction; for hmlsvm, on their mean."
    )
    max_size: str | None = _flag(str, "SIZE", "A limit on the exported model's data, as in 16KB.")
    int8: bool = _flag(bool, None, "Round the weights to bytes, and judge that model.", False)
    no_refit: bool = _flag(bool, None, "Keep all columns plain SVMs, with no teacher.", False)
    C: float | None = _flag(float, "X", "The SVM's C.  [default: by cross-validation]")
    gamma: float | None = _flag(
        float, "X", "The standard view's gamma.  [default: by cross-validation]"
    )
    no_scale: bool = _flag(bool, None, "Do not standardise the features.", False)
    objective: str = _flag(
        str, "NAME|FILE", f"{', '.join(OBJECTIVES)}, or a .py file.", "stability"
    )
    weights: str | None = _flag(str, "LIST", "Term weights: error=1,distance=0.01,delta=0.01.")
    metric: str = _flag(METRICS, None, "What to make low.", "error")
    order: str | None = _flag(str, "LIST", "The order of the classes: low,middle,high.")
    costs: str | None = _flag(str, "FILE", "What each confusion costs: true class by answer.")
    class_weight: str | None = _flag(str, "LIST", "'balanced', or weights: rare=5,common=1.")
    code: str | None = _flag(
        str, "NAME|FILE", "Tune and fit this design, matrix or .py file, and search nothing."
    )
    decoder: str | None = _flag(
        str, "NAME|FILE", f"{', '.join(DECODERS)}, or a .py file.  [default: they compete]"
    )
    loss: str | None = _flag(str, "NAME|FILE", f"{', '.join(LOSS_NAMES)}, or a .py file.")
    method: str = _flag(str, "NAME|FILE", f"{', '.join(METHODS)}, or a .py file.", METHODS[0])
    moves: str | None = _flag(
        str, "LIST|FILE", "Some of flip,oppose,follow,pair,view, or a .py file.  [default: all]"
    )
    population: int | None = _flag(int, "N", "The matrices that survive a generation.")
    patience: int | None = _flag(int, "N", "The generations without gain that end a search.")
    pareto: bool = _flag(bool, None, "Search and save the front of error and cost.", False)
    subclasses: bool = _flag(bool, None, "Let a class have several codewords.", False)
    start_from: str | None = _flag(str, "RUN|FILE", "Seed the search with an earlier matrix.")
    evaluations: int | None = _flag(int, "N", "Matrices to score.  [default: stop by itself]")
    time: float | None = _flag(float, "SECONDS", "A limit on the run, with its final fit.")
    seed: int = _flag(int, "N", "One seed gives one result.", 0)
    jobs: int = _flag(int, "N", "Threads; -1 is all cores.", -1)
    memory: str | None = _flag(str, "SIZE", "For the Gram matrix and caches.  [default: 1GB]")


@dataclass(frozen=True)
class RunOptions(ReadFlags, SearchFlags):
    """Everything that describes one run."""

    def arguments(self) -> list[str]:
        """The flags that differ from their defaults, as they would be typed."""
        words = []
        for option in fields(self):
            value = getattr(self, option.name)
            if value is True:
                words.append(flag_of(option.name))
            elif value != option.default or option.name == "seed":
                for item in value if isinstance(value, tuple) else (value,):
                    words += [flag_of(option.name), str(item)]
        return words

    def files(self) -> dict[str, str]:
        """The options that name a file or a run, with its path."""
        names = ["data", "test", "labels", "costs", "start_from"]
        names += ["code"] * (self.code not in DESIGNS) + list(self.own_parts())
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def own_parts(self) -> dict[str, str]:
        """The options that name a Python file, with what the file must define."""
        names = ("code", "decoder", "loss", "method", "moves", "views")
        own = [name for name in names if (getattr(self, name) or "").lower().endswith(".py")]
        own += ["objective"] * (self.objective not in OBJECTIVES)
        return {name: "design" if name == "code" else name for name in own}


def flag_of(name: str) -> str:
    """--max-columns for max_columns."""
    return "--" + name.replace("_", "-")
