"""The inputs and outputs of an ONNX model, and the operators that prepare its rows."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.categories import SPACES
from codesearch.data.preprocessing.column_kinds import Derived
from codesearch.data.preprocessing.times import DAY, MONTHS, Dates, Durations, cycle_table
from codesearch.exporting.onnx_graph import BRIEF, OUTPUTS, OWN, Graph
from codesearch.exporting.program import encoded
from codesearch.exporting.spellings import EMPTY, patterns
from codesearch.exporting.steps import LARGEST, Step

_CALENDAR_DAYS = 146_097  # 400 years, after which the calendar repeats


def time_features(g: Graph, derived: Derived, name: str) -> list[str]:
    """The prepared features of this input."""
    if isinstance(derived, Durations):
        is_missing, logs = g.IsNaN(name), g.Log(g.Add(g.Relu(g.cast(name)), 1.0))
        values = g.Clip(
            g.Div(g.Sub(logs, derived.mean), derived.spread), -derived.farthest, derived.farthest
        )
        return [g.Where(is_missing, 0.0, values), g.cast(is_missing)]
    if not isinstance(derived, Dates):
        found = (
            g.RegexFullMatch(name, pattern=rf"(?i)[{SPACES}]*{one}\.?[{SPACES}]*") for one in MONTHS
        )
        return [g.MatMul(g.cast(g.Concat(*found, axis=1)), np.float32(cycle_table("month")[:-1]))]
    seconds = g.Reshape(name, [-1])
    is_missing, zero = g.IsNaN(seconds), np.array(0.0)

    def step(length: int, period: int) -> str:
        whole = g.Floor(g.Div(g.Where(is_missing, zero, seconds), np.array(float(length))))
        return g.Mod(g.cast(whole, np.int64), period)

    features = []
    for cycle in derived.cycles:
        if cycle == "month":
            months = np.arange(_CALENDAR_DAYS).astype("M8[D]").astype("M8[M]").astype(int) % 12
            steps = g.cast(g.Gather(months.astype(np.int8), step(DAY, _CALENDAR_DAYS)), np.int64)
        else:
            steps = step(DAY, 7) if cycle == "weekday" else step(3600, 24)
        features.append(g.Gather(np.float32(cycle_table(cycle)), g.Where(is_missing, -1, steps)))
    return features


def declared_inputs(graph: Graph, preprocessor: Preprocessor) -> list[Any]:
    """One table of numbers or, if any column is no number, an input for each column."""
    if not preprocessor.worded:
        return [graph.declared("X", np.float32, ["N", preprocessor.n_features_in])]
    kinds: dict[int, Any] = dict.fromkeys(preprocessor.categories, object)
    for one in preprocessor.derived:
        kinds[one.position] = object if one.kind in ("month", "text") else np.float64
    return [
        graph.declared(name, kinds.get(at, np.float32), ["N", 1])
        for at, name in enumerate(input_names(preprocessor.input_names))
        if at not in preprocessor.ignored
    ]


def prepared_rows(
    graph: Graph, step: Step, preprocessor: Preprocessor
) -> tuple[list[Any], str, str | None]:
    """The declared inputs, the rows that the columns see, and their numbers as they were given."""
    categories, positions, marks = preprocessor.categories, preprocessor.numeric, []
    inputs, names = declared_inputs(graph, preprocessor), input_names(preprocessor.input_names)
    if preprocessor.worded:
        for at in filter(categories.get, categories):
            found = (graph.RegexFullMatch(names[at], pattern=p) for p in patterns(categories[at]))
            marks.append(graph.cast(graph.Concat(*found, axis=1)))
            if at in preprocessor.open_ended:
                is_empty = graph.cast(graph.RegexFullMatch(names[at], pattern=EMPTY))
                marks.append(graph.Sub(graph.Sub(1.0, graph.ReduceMax(marks[-1], [1])), is_empty))
        for one in (one for one in preprocessor.derived if one.kind != "text"):
            marks += time_features(graph, one, names[one.position])
        if not len(positions):
            return inputs, graph.Concat(*marks, axis=1), None
        x = graph.Concat(*(names[at] for at in positions), axis=1)
    else:
        x = "X" if len(positions) == preprocessor.n_features_in else graph.columns("X", positions)
    numbers, is_known = _numbers(graph, step, x)
    if "flagged" in step.tables:
        marks.append(graph.cast(graph.Not(graph.columns(is_known, step.tables["flagged"]))))
    return inputs, graph.Concat(numbers, *marks, axis=1), x


def write_outputs(
    graph: Graph,
    found: tuple[str, str],
    labels: Array,
    blank: Step | None,
    rows: str,
    numbers: str | None,
) -> None:
    """From the classes and probabilities that the columns found, unless a row has no evidence."""
    classes, probabilities = found
    if blank is not None:
        evidence = graph.MatMul(
            graph.Abs(rows), blank.settings["is_evidence"][:, None].astype("f4")
        )
        if numbers is not None:
            is_filled = graph.cast(graph.Not(graph.IsNaN(numbers)))
            evidence = graph.Add(evidence, graph.ReduceMax(is_filled, [1]))
        is_blank = graph.Equal(evidence, 0.0)
        probabilities = graph.Where(is_blank, blank.tables["shares"], probabilities)
        classes = graph.Where(graph.Squeeze(is_blank, [1]), blank.settings["answer"], classes)
    graph.Gather(labels, classes, named=OUTPUTS[0])
    graph.Identity(probabilities, named=OUTPUTS[1])


def _numbers(graph: Graph, step: Step, x: str) -> tuple[str, str]:
    """The numeric features, and which of them were neither missing nor far."""
    tables, unit = step.tables, np.float32(step.settings["step"])
    x = graph.Sub(x, tables["centres"]) if "centres" in tables else x
    held = x = graph.Div(x, tables["spreads"]) if "spreads" in tables else x
    if "lows" in tables:
        names = ("floors", "lows", "highs", "ceilings")
        floors, lows, highs, ceilings = (unit * tables[name].astype(np.float32) for name in names)
        is_known = graph.And(graph.GreaterOrEqual(x, -floors), graph.LessOrEqual(x, ceilings))
        held = graph.Min(graph.Max(x, -lows), highs)
        held = graph.Where(graph.Equal(x, 0.0), x, held) if step.settings["sparse"] else held
    else:
        is_known = graph.Not(graph.IsNaN(x))
    if "ramped" in tables:
        own = graph.columns(graph.Where(is_known, x, 0.0), tables["ramped"])
        shares = graph.Clip(graph.Div(graph.Sub(own, tables["starts"]), tables["widths"]), 0.0, 1.0)
        places = graph.Expand(tables["ramped"].astype(np.int64), graph.Shape(shares))
        rises = graph.Mul(shares, tables["rises"])
        held = graph.ScatterElements(held, places, rises, axis=1, reduction="add")
    filled = graph.Where(is_known, held, tables.get("fills", 0.0))
    return graph.Clip(filled, -LARGEST, LARGEST), is_known


def input_names(features: list[str]) -> list[str]:
    """A name that the graph needs for itself gets underscores in front."""
    names: dict[str, None] = {}
    for feature in features:
        name = encoded(feature).decode()
        while name in ("", *OUTPUTS) or name.startswith((OWN, BRIEF)) or name in names:
            name = f"_{name}"
        names[name] = None
    return list(names)
