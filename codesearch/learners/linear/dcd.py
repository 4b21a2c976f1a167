"""The linear SVM's dual, solved by coordinate descent (Hsieh et al., 2008).

With zᵢ = (xᵢ − centre, unit) and w = Σ αᵢyᵢzᵢ:

    maximise  Σ αᵢ − ½‖w‖²    subject to  0 ≤ αᵢ ≤ capᵢ.

`unit` is 1 with a bias, which is then penalised as in liblinear, and 0 without.
Rows come as the tuple (dense, data, indices, pointers): a dense array, or an empty one and the
three arrays of a CSR matrix. Sparse rows are never centred.
"""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, compiled, inlined

SOLVED, CAPPED, PAUSED = 0, 1, 2
# Any factor below 2 still gains. Rows are far from orthogonal, so a longer step needs fewer passes.
_OVERSHOOT = 1.6
_FIRM = 0.02  # as a share of the gap
_PAUSE_AFTER = 4e8  # multiply-adds, with an allowance for each step: a fraction of a second

Index = np.uint64  # Unsigned, which spares the check for a negative.
PackedRows = tuple[Array, Array, Array, Array]


@inlined
def _dot(rows: PackedRows, i: Index, centre: Array, w: Array) -> float:
    X, data, indices, pointers = rows
    total = 0.0
    if len(pointers) == 0:
        for j in range(X.shape[1]):
            total += (X[i, j] - centre[j]) * w[j]
    else:
        for p in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            total += data[p] * w[np.uint32(indices[p])]
    return total


@inlined
def _add(rows: PackedRows, i: Index, centre: Array, factor: float, w: Array) -> None:
    X, data, indices, pointers = rows
    if len(pointers) == 0:
        for j in range(X.shape[1]):
            w[j] += factor * (X[i, j] - centre[j])
    else:
        for p in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            w[np.uint32(indices[p])] += factor * data[p]


@borrowing
def describe(
    rows: PackedRows, members: Array, cap: Array, centred: bool, centre: Array, norms: Array
) -> None:
    """Set `centre` to the members' weighted mean if asked, and `norms` to each ‖x − centre‖²."""
    X, data, _, pointers = rows
    if centred and len(pointers) == 0:
        total = 0.0
        for t in range(len(members)):
            total += cap[t]
            for j in range(X.shape[1]):
                centre[j] += cap[t] * X[members[t], j]
        for j in range(X.shape[1]):
            centre[j] /= max(total, 1e-300)
    for t in range(len(members)):
        i, total = members[t], 0.0
        if len(pointers) == 0:
            for j in range(X.shape[1]):
                total += (X[i, j] - centre[j]) * (X[i, j] - centre[j])
        else:
            for p in range(pointers[i], pointers[i + 1]):
                total += data[p] * data[p]
        norms[t] = total


@borrowing
def write_margins(rows: PackedRows, centre: Array, unit: float, w: Array, out: Array) -> None:
    """out[i] = w·zᵢ."""
    for i in range(len(out)):
        out[i] = _dot(rows, np.uint64(i), centre, w) + unit * w[-1]


@compiled
def solve(problem: tuple, alpha: Array, w: Array, progress: Array, order: Array) -> int:
    """Advance α and w, and say why it returned. After PAUSED, call again.

    The arrays other than `rows` and `w` follow `members`. A member whose α exceeds its cap is
    brought back first, so a cap of zero turns a solution into the start for a fold.
    `progress[0]` counts the steps so far, and seeds the `order` of the visits.
    """
    rows, members, y, cap, norms, centre, unit, tol, max_steps = problem
    n = 0
    for t in range(len(members)):
        if alpha[t] > cap[t]:
            _add(rows, np.uint64(members[t]), centre, (cap[t] - alpha[t]) * y[t], w)
            w[-1] += (cap[t] - alpha[t]) * y[t] * unit
            alpha[t] = cap[t]
        order[n] = t
        n += cap[t] > 0
    _, data, _, pointers = rows
    width = len(w) if len(pointers) == 0 else 4 * len(data) // len(pointers)
    pause = progress[0] + _PAUSE_AFTER / (width + 60)
    state = np.uint64(progress[0] + 1) * np.uint64(0x9E3779B97F4A7C15)
    n_active, last_full, full_gap, settled = n, 0, np.inf, np.inf
    while True:
        is_full = n_active == n
        for p in range(n_active - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            q = ((state >> np.uint64(32)) * np.uint64(p + 1)) >> np.uint64(32)
            order[p], order[q] = order[q], order[p]
        highest, lowest, n_kept = 0.0, 0.0, 0
        for p in range(n_active):
            t = order[p]
            i, old = np.uint64(members[t]), alpha[t]
            g = y[t] * (_dot(rows, i, centre, w) + unit * w[-1]) - 1.0
            slope = 0.0 if (old == 0 and g >= 0) or (old == cap[t] and g <= 0) else g
            if slope != 0:
                highest, lowest = max(highest, slope), min(lowest, slope)
                step = _OVERSHOOT * g / (norms[t] + unit + 1e-300)
                alpha[t] = min(max(old - step, 0.0), cap[t])
                _add(rows, i, centre, (alpha[t] - old) * y[t], w)
                w[-1] += (alpha[t] - old) * y[t] * unit
            # A variable that presses firmly against its bound rests until the next full pass.
            order[p], order[n_kept] = order[n_kept], t
            n_kept += slope != 0 or abs(g) <= settled
        progress[0] += n_active
        gap = highest - lowest
        if is_full:
            if not gap > tol:
                return SOLVED
            last_full, full_gap = progress[0], gap
        if progress[0] >= max_steps:
            return CAPPED
        n_active, settled = n_kept, _FIRM * gap
        if gap <= max(0.2 * full_gap, 0.8 * tol) or progress[0] - last_full > 8 * n:
            n_active = n
        if n_active == n and progress[0] >= pause:
            return PAUSED
