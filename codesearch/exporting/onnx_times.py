"""Dates, months and durations in ONNX. A date is seconds since 1970, and a duration seconds."""

import numpy as np

from codesearch.data.preprocessing.categories import SPACES
from codesearch.data.preprocessing.column_kinds import Derived
from codesearch.data.preprocessing.times import DAY, MONTHS, Dates, Durations, cycle_table
from codesearch.exporting.onnx_graph import Graph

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
