"""The kernel SVM's dual, solved by SMO on a changing working set.

With β = yα and f = Kβ:

    maximise  Σ yᵢβᵢ − ½ βᵀKβ    subject to  0 ≤ αᵢ ≤ capᵢ,  and Σ βᵢ = 0 if there is a bias.

The gradient is g = y − f. The solution is optimal when no β that can rise has a gradient more
than `tol` above that of a β that can fall; without a bias, zero stands between the two.

Each round copies the block of K for the free variables and the worst violators, runs
second-order SMO there, and updates f with one row of K for each variable that changed.
Row i of K is `rows[slot[i]]`; a negative slot means that the row is not computed yet.
"""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined, use_widest_vectors

SOLVED, CAPPED, PAUSED, NEEDS_ROWS = 0, 1, 2, 3
# The entries of `progress`, which carries a solve across pauses.
STEPS, BIAS, N_WORKING = 0, 1, 2

MAX_WORKING = 4096
_PLACE = MAX_WORKING - 1  # the low bits of a key hold its place, so an arg-max is an integer max
_LANES = 16
PADDING = 2 * _LANES  # the most that a row of the block is longer than the working set
_ROUND_GAIN = 0.1  # A round solves its block until the gap is this share of what it was.
_WHOLE_GAIN = 0.01  # The same for a block that holds every row.
_BINS = 256
_FEWEST_NEW = 24
_PAUSE_AFTER = 1.5e9  # elements touched: a fraction of a second
_BARRED = np.float32(-1e30)

# The compiled functions take their arrays in these groups.
Gram = tuple[Array, Array, Array]  # rows, slot, diagonal
Dual = tuple[Array, Array, bool, float, int]  # y, cap, has_bias, tol, max_steps
Point = tuple[Array, Array]  # β, f
Extent = tuple[Array, Array]  # a fit's members, and runs of rows that cover them
Cursor = tuple[Array, Array]  # the working set, progress
WorkingSet = tuple[
    Array, Array, Array, Array
]  # each position's row, the fresh positions, block, age
Batch = tuple[Array, Array, Array, Array]  # signs, the columns to solve, starts, folds
Results = tuple[Array, Array, Array, Array]  # βs, biases, margins, solved
# Rows of scratch space: doubles, integers, and numbers in the precision of K. Then the block.
Space = tuple[Array, Array, Array, Array]


def space_for(n_rows: int, block: Array) -> Space:
    """What the functions below need for a kernel matrix of this many rows."""
    width = max(n_rows + 2, _BINS + 1) + PADDING
    lanes = np.empty((4, min(width, MAX_WORKING + PADDING)), block.dtype)
    return np.empty((5, width)), np.empty((10, width), np.int32), lanes, block


@inlined
def _key(value: float, place: int) -> np.int32:
    return np.int32((np.float32(value).view(np.int32) & np.int32(~_PLACE)) | np.int32(place))


@inlined
def _larger(a: np.int32, b: np.int32) -> np.int32:
    return np.int32(a) if np.int32(a) > np.int32(b) else np.int32(b)


@borrowing
def add_rows(
    rows: Array, slot: Array, changed: Array, change: Array, runs: Array, f: Array
) -> None:
    """f += Σ change × row of K, on the given runs of rows. Four rows share one pass over f."""
    use_widest_vectors()
    n, real = len(changed), rows.dtype.type
    for t0 in range(0, n, 4):
        t1, t2, t3 = t0 + (t0 + 1 < n), t0 + 2 * (t0 + 2 < n), t0 + 3 * (t0 + 3 < n)
        c0, c1 = real(change[t0]), real(change[t1] * (t1 > t0))
        c2, c3 = real(change[t2] * (t2 > t0)), real(change[t3] * (t3 > t0))
        s0, s1, s2, s3 = slot[changed[t0]], slot[changed[t1]], slot[changed[t2]], slot[changed[t3]]
        for run in range(len(runs)):
            for i in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
                f[i] += c0 * rows[s0, i] + c1 * rows[s1, i] + c2 * rows[s2, i] + c3 * rows[s3, i]


@inlined
def _level(scaled: float) -> Any:
    return np.int64(scaled) if scaled < _BINS else _BINS


@inlined
def _take_worst(violation: Array, top: float, count: int, chosen: Array, integers: Array) -> None:
    """Choose about `count` of the largest positive violations, spread evenly among ties."""
    bins, places = integers[1], integers[2]
    for b in range(_BINS + 1):
        bins[b] = 0
    scale, n_positive = (_BINS - 1) / top, 0
    for t in range(len(violation)):
        places[n_positive] = t
        n_positive += violation[t] > 0
    for p in range(n_positive):
        bins[_level(violation[places[p]] * scale)] += 1
    edge, room = _BINS, count
    while edge > 0 and bins[edge] <= room:
        room -= bins[edge]
        edge -= 1
    credit = 0
    for p in range(n_positive):
        level = _level(violation[places[p]] * scale)
        if level == edge:
            credit += room
        if level > edge or credit >= bins[edge] > 0:
            credit -= bins[edge] * (level == edge)
            chosen[places[p]] = True


@inlined
def _choose(
    members: Array, dual: Dual, point: Point, limit: int, cursor: Cursor, space: Space
) -> float:
    """Choose the next working set, and return the optimality gap."""
    (y, cap, has_bias, tol, _), (beta, f) = dual, point
    (working, progress), (reals, integers, _, _) = cursor, space
    n = len(members)
    rising, falling, chosen = reals[0, :n], reals[1, :n], integers[0]
    highest, lowest, free_sum, n_free, n_support = -np.inf, np.inf, 0.0, 0, 0
    for t in range(n):
        i = np.uint64(members[t])
        g, bound = y[i] - f[i], y[i] * cap[i]
        can_rise, can_fall = beta[i] < max(bound, 0.0), beta[i] > min(bound, 0.0)
        rising[t], falling[t] = g if can_rise else -np.inf, g if can_fall else np.inf
        highest, lowest = max(highest, rising[t]), min(lowest, falling[t])
        chosen[t] = can_rise & can_fall
        free_sum += g if chosen[t] else 0.0
        n_free += chosen[t]
        n_support += beta[i] != 0
    if not has_bias:
        highest, lowest, bias = max(highest, 0.0), min(lowest, 0.0), 0.0
    elif n_free > 0:
        bias = free_sum / n_free
    elif np.isinf(highest) or np.isinf(lowest):  # One side has no rows, or neither has.
        bias = 0.0 if n == 0 else (lowest if np.isinf(highest) else highest)
    else:
        bias = (highest + lowest) / 2
    progress[BIAS] = bias
    gap = highest - lowest
    if not gap > tol:
        return gap

    n_new = min(max(max(n_free // 2, n_support // 8), _FEWEST_NEW), limit // 8)
    takes_all = n <= min(4 * _FEWEST_NEW, limit)
    if takes_all or n_free + 2 * n_new + 2 > limit:
        n_new = limit // 2 - 1
        for t in range(n):
            chosen[t] = takes_all
    if not takes_all:
        slack = 0.05 * gap  # Near violators are likely to be needed too.
        worst_rising, worst_falling = 0, 0
        for t in range(n):
            worst_rising = t if rising[t] == highest else worst_rising
            worst_falling = t if falling[t] == lowest else worst_falling
            rising[t] = -1.0 if chosen[t] else rising[t] - bias + slack
            falling[t] = -1.0 if chosen[t] else bias - falling[t] + slack
        for side in range(2):
            top = max(bias - lowest if side else highest - bias, 0.0) + slack
            _take_worst(reals[side, :n], top, n_new, chosen, integers)
        chosen[worst_rising] = chosen[worst_falling] = True
    size = 0
    for t in range(n):
        working[size] = members[t]
        size += chosen[t]
    progress[N_WORKING] = size
    return gap


@inlined
def _enter(
    chosen: Array, positions: Array, n_entered: int, marks: Array, fresh: Array
) -> tuple[int, int]:
    """Give each chosen row a position in the block, leaving those that have one where they are.

    Returns the number of positions in use, and how many of them are listed in `fresh`.
    """
    for i in chosen:
        marks[i] = 1
    for t in range(n_entered):
        marks[positions[t]] *= 2
    t, n_fresh = 0, 0
    for i in chosen:
        if marks[i] == 1:
            while t < n_entered and marks[positions[t]] != 0:
                t += 1
            positions[t], fresh[n_fresh] = i, t
            t, n_fresh = t + 1, n_fresh + 1
    for i in chosen:
        marks[i] = 0
    return max(t, n_entered), n_fresh


@borrowing
def _load(rows: Array, slot: Array, working_set: WorkingSet, t: np.int64) -> None:
    """Bring a row of the block up to date. One from the last round lacks only the fresh ones."""
    working, fresh, block, age = working_set
    source = slot[working[t]]
    if age[t] == 1:
        for p in range(len(fresh)):
            position = np.uint32(fresh[p])
            block[t, position] = rows[source, np.uint32(working[position])]
    else:
        for s in range(len(working)):
            block[t, s] = rows[source, np.uint32(working[s])]
    for s in range(len(working), -(-len(working) // _LANES) * _LANES):
        block[t, s] = 0
    age[t] = 0


@inlined
def _optimise_block(
    gram: Gram, dual: Dual, point: Point, working_set: WorkingSet, aim: Any, space: Space
) -> int:
    """Improve the working variables to the aim's `tol`, put them in `value`, and count steps."""
    (rows, slot, diagonal), (y, cap, has_bias, _, _), (beta, f) = gram, dual, point
    (working, _, block, age), (bias, gap, tol), (reals, _, lanes, _) = working_set, aim, space
    n = len(working)
    width = -(-n // _LANES) * _LANES
    g, curvature, no_rise, no_fall = lanes[0], lanes[1], lanes[2], lanes[3]
    low, high, value = reals[0], reals[1], reals[2]
    for t in range(width - _LANES, width):
        g[t], curvature[t], no_rise[t], no_fall[t] = 0, 1, _BARRED, _BARRED
    # Gradients are kept near `gap`, where the keys are positive and resolve small differences.
    shift = gap - bias if has_bias else 0.0
    for t in range(n):
        i = working[t]
        low[t], high[t], value[t] = min(y[i] * cap[i], 0.0), max(y[i] * cap[i], 0.0), beta[i]
        g[t], curvature[t] = y[i] - f[i] + shift, diagonal[i]
        no_rise[t] = 0 if value[t] < high[t] else _BARRED
        no_fall[t] = 0 if value[t] > low[t] else _BARRED

    real = rows.dtype.type  # Arithmetic on these stays in the precision of K.
    floor, unit, zero, move = real(1e-12), real(1.0 / gap), real(0), real(0)
    i = j = np.int64(0)
    if age[i]:
        _load(rows, slot, working_set, i)
    max_steps = min(10 * n + 2000, 2**28 // width)
    for steps in range(max_steps):
        best = np.int32(0)
        if has_bias:
            for s in range(width):
                g[s] -= move * (block[i, s] - block[j, s])
                best = _larger(best, _key(g[s] + no_rise[s], s))
            if best <= _PLACE:
                return steps
            i = np.int64(best & _PLACE)
            if age[i]:
                _load(rows, slot, working_set, i)
            top, own = g[i], curvature[i]
            best, widest = np.int32(0), np.int32(0)
            for s in range(width):
                slope = (top - g[s] + no_fall[s]) * unit
                slope = slope if slope > zero else zero
                bend = own + curvature[s] - block[i, s] - block[i, s]
                best = _larger(best, _key(slope * slope / (bend if bend > floor else floor), s))
                widest = _larger(widest, np.float32(slope).view(np.int32))
            if np.int32(widest).view(np.float32) * gap <= tol:
                return steps
            j = np.int64(best & _PLACE)
            if age[j]:
                _load(rows, slot, working_set, j)
            bend = max(own + curvature[j] - block[i, j] - block[i, j], floor)
            room_i, room_j = high[i] - value[i], value[j] - low[j]
            distance = min(min(np.float64((top - g[j]) / bend), room_i), room_j)
            value[i] = high[i] if distance == room_i else value[i] + distance
            value[j] = low[j] if distance == room_j else value[j] - distance
        else:
            for s in range(width):
                g[s] -= move * block[i, s]
                up, down = g[s] + no_rise[s], no_fall[s] - g[s]
                best = _larger(best, _key(up if up > down else down, s))
            i = j = np.int64(best & _PLACE)
            if best <= _PLACE or 2.01 * abs(g[i]) <= tol:
                return steps
            if age[i]:
                _load(rows, slot, working_set, i)
            target = min(max(value[i] + g[i] / max(curvature[i], floor), low[i]), high[i])
            distance, value[i] = target - value[i], target
        move = real(distance)
        for moved in (i, j):
            no_rise[moved] = 0 if value[moved] < high[moved] else _BARRED
            no_fall[moved] = 0 if value[moved] > low[moved] else _BARRED
    return max_steps


@inlined
def _solve(
    gram: Gram, dual: Dual, extent: Extent, point: Point, cursor: Cursor, space: Space
) -> int:
    """Advance β for the members and f on their runs, and say why it returned."""
    (rows, slot, _), (_, _, _, tol, max_steps), (members, runs) = gram, dual, extent
    (beta, f), (working, progress) = point, cursor
    limit = min(len(working) - 1, len(rows))
    reals, integers, _, buffer = space
    value, changed, positions = reals[2], integers[3], integers[4]
    fresh, marks, age = integers[5], integers[6], integers[7]
    for t in range(len(members)):
        marks[members[t]] = 0
    work, n_entered, size = 0.0, 0, 0
    while work < _PAUSE_AFTER:
        gap = _choose(members, dual, point, limit, cursor, space)
        if not gap > tol:
            return SOLVED
        if progress[STEPS] >= max_steps:
            return CAPPED
        chosen = working[: np.int64(progress[N_WORKING])]
        for i in chosen:
            if slot[i] < 0:
                return NEEDS_ROWS
        if len(chosen) > size:
            n_entered, size = 0, min(limit, 2 * len(chosen))
        n_entered, n_fresh = _enter(chosen, positions, n_entered, marks, fresh)
        for t in range(n_entered):
            age[t] += 1
        for t in fresh[:n_fresh]:
            age[t] = 2
        chosen, stride = positions[:n_entered], (-(-size // _LANES) | 1) * _LANES
        gain = _WHOLE_GAIN if n_entered == len(members) else _ROUND_GAIN
        working_set = chosen, fresh[:n_fresh], buffer[: size * stride].reshape(size, stride), age
        aim = progress[BIAS], gap, max(gain * gap, 0.9 * tol)
        steps = _optimise_block(gram, dual, point, working_set, aim, space)
        n_changed = 0
        for t in range(len(chosen)):
            i, new = chosen[t], value[t]
            if new != beta[i]:
                changed[n_changed], value[n_changed] = i, new - beta[i]
                beta[i] = new
                n_changed += 1
        if n_changed == 0:  # Rounding allows no further step.
            return CAPPED
        add_rows(rows, slot, changed[:n_changed], value, runs, f)
        progress[STEPS] += steps
        work += steps * (len(chosen) + 400.0) + (n_changed + 30.0) * len(members)
    return PAUSED


def runs_of(flags: Array) -> Array:
    """The [start, stop) of each run of true flags."""
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


@inlined
def _leave_out(
    members: Array, folds: Array, fold: int, dual: Dual, beta: Array, lists: tuple[Array, ...]
) -> tuple[int, int]:
    """Turn a solution into a feasible start without one fold.

    Lists the remaining members, and the rows whose β changed with the change. Returns how many
    there are of each.
    """
    n, (_, cap, has_bias, _, _), (kept, changed, change) = len(members), dual, lists
    n_kept, excess = 0, 0.0
    for t in range(n):
        i = members[t]
        change[t] = beta[i]
        if folds[i] == fold:
            excess -= beta[i]
            beta[i] = 0.0
        else:
            kept[n_kept] = i
            n_kept += 1
    if has_bias and excess != 0:
        # Free variables give way first: moving one off its bound enlarges the working set.
        side, free = 1.0 if excess > 0 else -1.0, 0.0
        for i in kept[:n_kept]:
            free += side * beta[i] if 0 < side * beta[i] < cap[i] else 0.0
        scaled = min(abs(excess), free)
        owed = abs(excess) - scaled
        for i in kept[:n_kept]:
            if 0 < side * beta[i] < cap[i]:
                beta[i] *= 1.0 - scaled / free
            elif side * beta[i] > 0:
                taken = cap[i] if owed > cap[i] * (1 - 1e-9) else owed
                beta[i] -= side * taken
                owed = max(owed - taken, 0.0)
    n_changed = 0
    for t in range(n):
        i = members[t]
        if beta[i] != change[t]:
            changed[n_changed], change[n_changed] = i, beta[i] - change[t]
            n_changed += 1
    return n_kept, n_changed


leave_out = borrowing(_leave_out)

# What `_solve_columns` gets when it is to advance one fit that is set up already.
_ZERO = np.zeros(1, np.int64)
_NO_BATCH = np.empty((0, 0), np.int8), _ZERO, _ZERO, _ZERO
_NO_RESULTS = np.empty((0, 0)), np.empty((0, 0, 0), np.float32), np.empty(0, bool)
_NO_RUNS = np.empty((0, 2), np.int64)


def solve(
    gram: Gram, dual: Dual, extent: Extent, point: Point, cursor: Cursor, space: Space
) -> int:
    """`_solve` for Python, which drives the columns that are large or lack rows of K.

    After PAUSED, call again. After NEEDS_ROWS, first compute the rows of the working set.
    It shares the entry of the small columns, since each entry would compile the whole solver.
    """
    beta, f = point
    results = beta.reshape(1, 1, -1), *_NO_RESULTS
    return _solve_columns(gram, dual, _NO_BATCH, results, (extent, _NO_RUNS, f, cursor), space)


def solve_small_columns(
    rows: Array, diagonal: Array, dual: Dual, batch: Batch, results: Results, block: Array
) -> None:
    """Solve many columns of few rows, with their folds, at no Python cost for each.

    Codeword r owns rows starts[r]:starts[r + 1], and y is filled in for each column. The results
    are fits × columns × rows. A column that takes more than `max_steps` is left unsolved, since
    this loop cannot pause. A row with a cap of 0 is in no fit.
    """
    m, (runs, others) = len(rows), np.empty((2, len(batch[2]), 2), np.int64)
    members, working = np.empty((2, m + 1), np.int32)
    state = (members, runs), others, np.empty(m), (working, np.zeros(3))
    _solve_columns((rows, np.arange(m), diagonal), dual, batch, results, state, space_for(m, block))


@inlined
def _lay_out(
    signs: Array, starts: Array, cap: Array, members: Array, y: Array, runs: Array, others: Array
) -> tuple[int, int]:
    """List one column's rows and labels, and the runs inside and outside it. Gives the counts."""
    n, n_runs, others[0, 0] = 0, 0, 0
    for r in range(len(signs)):
        if signs[r] != 0:
            if r == 0 or signs[r - 1] == 0:
                runs[n_runs, 0] = others[n_runs, 1] = starts[r]
                n_runs += 1
            runs[n_runs - 1, 1] = others[n_runs, 0] = starts[r + 1]
            for i in range(starts[r], starts[r + 1]):
                members[n], y[i] = i, signs[r]
                n += cap[i] > 0
    others[n_runs, 1] = len(y)
    return n, n_runs


@borrowing
def _solve_columns(
    gram: Gram, dual: Dual, batch: Batch, results: Results, state: Any, space: Space
) -> int:
    """`state` is the extent, the runs outside it, f and the cursor."""
    (k_rows, slot, _), (y, cap, _, _, _), (signs, columns, starts, folds) = gram, dual, batch
    betas, biases, margins, solved = results
    (members, runs), others, f, (working, progress) = state
    use_widest_vectors()
    m, (reals, integers, _, _), is_batch = len(y), space, len(signs) > 0
    full_f, change, kept, changed = reals[3], reals[4], integers[8], integers[9]
    n, n_runs, room, status = len(members), len(runs), len(working), SOLVED
    for column in columns:
        if is_batch:
            n, n_runs = _lay_out(signs[column], starts, cap, members, y, runs, others)
            room = n + 1
        own, own_runs = members[:n], runs[:n_runs]
        for fit in range(len(betas)):
            rows, beta, first = own, betas[fit, column], betas[0, column]
            if is_batch:
                progress[STEPS] = 0
                for i in range(m):
                    f[i], beta[i] = full_f[i] if fit > 0 else 0.0, first[i]
            if fit > 0:
                lists = kept, changed, change
                n_kept, n_changed = _leave_out(own, folds, fit - 1, dual, beta, lists)
                rows = kept[:n_kept]
                add_rows(k_rows, slot, changed[:n_changed], change, own_runs, f)
            cursor = working[:room], progress
            status = _solve(gram, dual, (rows, own_runs), (beta, f), cursor, space)
            if not is_batch:
                return status
            if status != SOLVED:
                break
            biases[fit, column], n_support = progress[BIAS], 0
            if fit == 0:
                for i in range(m):
                    full_f[i] = f[i]
            for i in own:
                changed[n_support], change[n_support] = i, beta[i]
                n_support += beta[i] != 0
            if margins.shape[2] > 0:
                add_rows(k_rows, slot, changed[:n_support], change, others[: n_runs + 1], f)
                for i in range(m):
                    margins[fit, column, i] = f[i] + progress[BIAS]
        solved[column] = status == SOLVED
    return status
