"""Each setting of a search, declared once. Nothing heavy is imported, so that `--help` is quick.

`ECOCSearch`'s parameters and docstring, `optimize`'s flags and a batch file's keys come from here.
Batch folders are named by a hash of the flags in this order: add anywhere, but never reorder.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from codesearch.core import names
from codesearch.core.checks import check_count, check_positive
from codesearch.core.read_options import Flag


def _setting(default: Any, doc: str, *flags: Flag, check: Any = None) -> Any:
    """The first flag gives the setting. `check(name, value)` sees any value but None."""
    return field(default=default, metadata={"doc": doc, "flags": flags, "check": check})


def _count(doc: str, flag_name: str | None = None) -> Any:
    return _setting(None, doc, Flag(int, "N", name=flag_name), check=check_count)


def _switch(doc: str) -> Any:
    return _setting(False, doc, Flag(bool, None))


def _name_or_file(choices: Sequence[str], note: str = "") -> Flag:
    return Flag(str, "NAME|FILE", f"{', '.join(choices)}, or a .py file.{note}")


@dataclass(eq=False, repr=False)
class SearchParameters:
    """The settings as a user gives them, unchecked."""

    learner: Any = _setting(
        None,
        """One of "kernel", "ridge", "sparse", "rbf", "linear", "poly", "hmlsvm", "auto" (linear,
        HMLSVM and kernel compete), or any scikit-learn classifier, which is used as it is. None is
        "kernel"; but "ridge", in a code of blocks, for many classes or rows; "sparse" for text in
        many classes or under a size limit; "rbf" with a given `gamma`; and "auto" under other
        limits.""",
        Flag((*names.LEARNERS, "auto"), None, "What trains each column.  [default: by the data]"),
    )
    _: KW_ONLY
    views: str | Sequence[Any] | None = _setting(
        None,
        f"""Either "auto", "none", or some of {", ".join(names.VIEWS)}. None is "auto" for the
        kernel and HMLSVM learners, unless `gamma` or `scale=False` is given. A list may hold
        your own `View`.""",
        Flag(
            str,
            "LIST|FILE",
            f"auto, none, some of {','.join(names.VIEWS)}, or a .py file.  "
            "[default: by the learner]",
        ),
    )
    n_columns: int | None = _count(
        "The exact length of the code. None searches the length too.", "columns"
    )
    max_columns: int | None = _count("A hard limit on the length.")
    max_cost: float | None = _setting(
        None,
        "A limit on the multiply-adds of one prediction; for HMLSVM, on their mean over rows.",
        Flag(float, "N"),
        check=check_positive,
    )
    max_size: int | str | None = _setting(
        None, "A limit on the exported model's data: bytes, or as in 16KB.", Flag(str, "SIZE")
    )
    device: str | None = _setting(
        None,
        f"""Find a model in integers for one of {", ".join(names.DEVICES)}. `max_size` then covers
        all the flash that it adds, and is 16KB unless given.""",
        Flag(names.DEVICES, None, "Find a model in integers for this processor."),
    )
    int8: bool = _switch(
        "Round the weights to bytes. The size, the scores and the predictions are that model's."
    )
    refit: bool = _setting(
        True,
        """Let columns compete that are refitted together with their decoder, taught by a kernel
        model: with "linear" or "auto"; with no learner named, under a limit or on a front; and as
        prototypes for "kernel" and "rbf" under a limit.""",
        Flag(bool, None, "Keep all columns plain SVMs, with no teacher.", "no_refit", False),
    )
    C: float | None = _setting(
        None,
        "The SVM's C. None chooses by cross-validation.",
        Flag(float, "X", "The SVM's C.  [default: by cross-validation]"),
        check=check_positive,
    )
    gamma: float | None = _setting(
        None,
        "γ on the scaled features of the standard view. None chooses by cross-validation.",
        Flag(float, "X", "The standard view's gamma.  [default: by cross-validation]"),
        check=check_positive,
    )
    scale: bool = _setting(
        True,
        "Standardise the features, as part of the model.",
        Flag(bool, None, "Do not standardise the features.", "no_scale", False),
    )
    keep: Sequence[str | int] = _setting(
        (), "The names or positions of columns to use though they look like IDs, clocks or codes."
    )
    text: Sequence[str | int] = _setting((), "Columns to read as text, whatever they hold.")
    category: Sequence[str | int] = _setting((), "Columns to read as categories only.")
    use: Sequence[str | int] = _setting((), "The columns that are features. Empty is all.")
    encoder: str | None = _setting(
        None,
        """A pretrained sentence encoder for the text: a name on the Hugging Face hub, or a folder.
        It needs the text extra, and the model needs the same encoder to predict.""",
        Flag(str, "NAME|FOLDER"),
    )
    scheme: Any = _setting(
        None,
        """The classification, as a path or a data frame with the columns code, and parent or title
        or both. Its titles count as evidence for text, and its levels allow broader answers.""",
        Flag(str, "FILE", "The classification: code, and parent or title or both."),
    )
    objective: Any = _setting(
        "stability",
        """One of "stability", "holdout", "literal", or a function from a `Candidate` to a number,
        lower being better. A tuple asks for a front. Your own objective, or "literal", has the last
        word; otherwise a classical code wins where it does better on unseen rows.""",
        _name_or_file(names.OBJECTIVES),
    )
    weights: Mapping[str, float] | None = _setting(
        None,
        """Of a built-in objective's terms: "error", "distance" and "delta".""",
        Flag(str, "LIST", "Term weights: error=1,distance=0.02,delta=0.02."),
    )
    metric: Any = _setting(
        "error",
        f"""What to make low. One of {", ".join(names.METRICS)}. "balanced" also balances the
        class weights, unless `class_weight` is given. "mae" and "kappa" (quadratic) need labels
        that are numbers, or an ordered Categorical. A scikit-learn scorer or its name, or a
        function of (y_true, y_pred), sets an offset for each class and chooses the model.""",
        Flag(str, "NAME|FILE:NAME", f"{', '.join(names.METRICS)}, a scorer's name, or your own."),
        Flag(str, "LIST", "The order of the classes: low,middle,high.", "order"),
    )
    costs: Any = _setting(
        None,
        """An array or DataFrame of `costs[true, answer]`. It steers the search, the final choice
        and each prediction.""",
        Flag(str, "FILE", "What each confusion costs: true class by answer."),
    )
    class_weight: Mapping[Any, float] | str | None = _setting(
        None,
        """A weight for each class, or "balanced".""",
        Flag(str, "LIST", "'balanced', or weights: rare=5,common=1."),
    )
    code: Any = _setting(
        None,
        "A design or a matrix as in `ECOCClassifier`, to tune and fit in place of a search.",
        Flag(str, "NAME|FILE", "Tune and fit this design, matrix or .py file, and search nothing."),
    )
    decoder: Any = _setting(
        None,
        "As in `ECOCClassifier`, for the search and every rival. None lets decoders compete.",
        _name_or_file(names.DECODERS, "  [default: they compete]"),
    )
    loss: Any = _setting(None, "As in `ECOCClassifier`.", _name_or_file(names.LOSS_NAMES))
    method: Any = _setting(
        "hybrid",
        f"One of {', '.join(names.METHODS)}, or a function.",
        _name_or_file(names.METHODS),
    )
    moves: Sequence[Any] | None = _setting(
        None,
        """Functions, or some of "flip", "oppose", "follow", "pair" and "view". None is all.""",
        Flag(
            str, "LIST|FILE", "Some of flip,oppose,follow,pair,view, or a .py file.  [default: all]"
        ),
    )
    population: int | None = _count("The matrices that survive a generation.")
    patience: int | None = _count("The generations without gain that end a search.")
    pareto: bool = _switch("Search the trade-off between the objective and the cost: a front.")
    subclasses: bool = _switch("Give several codewords to a class that columns cannot separate.")
    start_from: Any = _setting(
        None,
        """Seed the search with an earlier matrix. Give an array, a DataFrame, an `ECOCClassifier`,
        or the path of a run or file. Where its rows have names, the classes may have changed.""",
        Flag(str, "RUN|FILE"),
    )
    max_evaluations: int | None = _count(
        """Distinct matrices to score; by default the search stops by itself. It does so when the
        gains do, or at a budget set by the data.""",
        "evaluations",
    )
    max_time: float | None = _setting(
        None,
        """A limit on the run's seconds, with its final fit. Where all rows would take longer, the
        model learns from fewer. This alone can make one seed give two results.""",
        Flag(float, "SECONDS", name="time"),
        check=check_positive,
    )
    callbacks: Sequence[Callable[[Any], Any]] = _setting(
        (), "Each gets a `Generation`, and stops the search by returning True."
    )
    random_state: Any = _setting(
        0,
        "One seed gives one result. Give a number, a generator or None.",
        Flag(int, "N", name="seed"),
    )
    n_jobs: int | None = _setting(
        None,
        "Threads; -1 is all cores. The result does not depend on it.",
        Flag(int, "N", name="jobs", default=-1),
    )
    memory: int | str | None = _setting(
        None,
        """The bound on the Gram matrix and the caches: bytes, or text such as "2GB".""",
        Flag(str, "SIZE", "For the Gram matrix and caches.  [default: 1GB]"),
    )


def parameter_docs() -> str:
    """Every setting in numpydoc's form, for `ECOCSearch`'s docstring."""
    lines = []
    for one in fields(SearchParameters):
        kind = "object" if one.type is Any else inspect.formatannotation(one.type)
        kind = kind.replace("collections.abc.", "").replace("typing.", "")
        lines.append(f"{one.name} : {kind}, default={one.default!r}")
        text = textwrap.fill(" ".join(one.metadata["doc"].split()), 88)
        lines.append(textwrap.indent(text, "    "))
    return "\n".join(lines)
