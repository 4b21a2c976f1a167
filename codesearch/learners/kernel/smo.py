"""The kernel SVM's dual, solved by SMO on a changing working set.

With β = yα and f = Kβ:

    maximise  Σ yᵢβᵢ − ½ βᵀKβ    subject to  0 ≤ αᵢ ≤ capᵢ,  and Σ βᵢ = 0 if there is a bias.

The gradient is g = y − f. The solution is optimal when no β that can rise has a gradient more
than `tol` above that of a β that can fall; without a bias, zero stands between the two.

Each round copies the block of K for the free variables and the worst violators, runs
second-order SMO there, and updates f with one row of K for each variable that changed.
Row i of K is `rows[slot[i]]`; a negative slot means that the row is not computed yet.
"""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, compiled, inlined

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


@inlined
def _key(value: float, place: int) -> np.int32:
    return np.int32((np.float32(value).view(np.int32) & np.int32(~_PLACE)) | np.int32(place))


@inlined
def _larger(a: np.int32, b: np.int32) -> np.int32:
    return np.int32(a) if np.int32(a) > np.int32(b) else np.int32(b)


@compiled
def add_rows(
    rows: Array, slot: Array, changed: Array, change: Array, runs: Array, f: Array
) -> None:
    """f += Σ change × row of K, on the given runs of rows. Four rows share one pass over f."""
    last = len(changed) - 1
    factor = np.zeros(4, rows.dtype)
    for first in range(0, len(changed), 4):
        for t in range(4):
            factor[t] = change[first + t] if first + t <= last else 0.0
        c0, c1, c2, c3 = factor[0], factor[1], factor[2], factor[3]
        s0, s1 = slot[changed[first]], slot[changed[min(first + 1, last)]]
        s2, s3 = slot[changed[min(first + 2, last)]], slot[changed[min(first + 3, last)]]
        for run in range(len(runs)):
            for i in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
                f[i] += c0 * rows[s0, i] + c1 * rows[s1, i] + c2 * rows[s2, i] + c3 * rows[s3, i]


@compiled
def _take_worst(violation: Array, top: float, count: int, chosen: Array) -> None:
    """Choose about `count` of the largest positive violations, spread evenly among ties."""
    bins = np.zeros(_BINS + 1, np.int64)
    scale = (_BINS - 1) / top
    places = np.empty(len(violation), np.int64)
    n_positive = 0
    for t in range(len(violation)):
        places[n_positive] = t
        n_positive += violation[t] > 0
    for p in range(n_positive):
        bins[min(int(violation[places[p]] * scale), _BINS)] += 1
    edge, room = _BINS, count
    while edge > 0 and bins[edge] <= room:
        room -= bins[edge]
        edge -= 1
    credit = 0
    for p in range(n_positive):
        level = min(int(violation[places[p]] * scale), _BINS)
        if level == edge:
            credit += room
        if level > edge or credit >= bins[edge] > 0:
            credit -= bins[edge] * (level == edge)
            chosen[places[p]] = True


@compiled
def _choose(
    members: Array, y: Array, cap: Array, beta: Array, f: Array, has_bias: bool, tol: float,
    limit: int, working: Array, progress: Array,
) -> float:  # fmt: skip
    """Fill `working` with the next working set, and return the optimality gap."""
    n = len(members)
    rising, falling = np.empty(n), np.empty(n)
    chosen = np.empty(n, np.bool_)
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

    n_new = min(max(_FEWEST_NEW, n_free // 2, n_support // 8), limit // 8)
    if n <= min(4 * _FEWEST_NEW, limit):
        chosen[:] = True
    else:
        if n_free + 2 * n_new + 2 > limit:
            chosen[:] = False
            n_new = limit // 2 - 1
        slack = 0.05 * gap  # Near violators are likely to be needed too.
        worst_rising, worst_falling = 0, 0
        for t in range(n):
            worst_rising = t if rising[t] == highest else worst_rising
            worst_falling = t if falling[t] == lowest else worst_falling
            rising[t] = -1.0 if chosen[t] else rising[t] - bias + slack
            falling[t] = -1.0 if chosen[t] else bias - falling[t] + slack
        _take_worst(rising, max(highest - bias, 0.0) + slack, n_new, chosen)
        _take_worst(falling, max(bias - lowest, 0.0) + slack, n_new, chosen)
        chosen[worst_rising] = chosen[worst_falling] = True
    size = 0
    for t in range(n):
        working[size] = members[t]
        size += chosen[t]
    progress[N_WORKING] = size
    return gap


@compiled
def _seat(
    chosen: Array, seats: Array, n_seated: int, marks: Array, fresh: Array
) -> tuple[int, int]:
    """Give each chosen row a seat in the block, leaving those that have one where they are.

    Returns the number of seats in use, and how many of them are listed in `fresh`.
    """
    for i in chosen:
        marks[i] = 1
    for t in range(n_seated):
        marks[seats[t]] *= 2
    t, n_fresh = 0, 0
    for i in chosen:
        if marks[i] == 1:
            while t < n_seated and marks[seats[t]] != 0:
                t += 1
            seats[t], fresh[n_fresh] = i, t
            t, n_fresh = t + 1, n_fresh + 1
    for i in chosen:
        marks[i] = 0
    return max(t, n_seated), n_fresh


@borrowing
def _load(
    rows: Array, slot: Array, working: Array, fresh: Array, block: Array, age: Array, t: int
) -> None:
    """Bring a row of the block up to date. One from the last round lacks only the fresh seats."""
    if age[t] == 0:
        return
    source = slot[working[t]]
    if age[t] == 1:
        for s in fresh:
            block[t, s] = rows[source, np.uint32(working[s])]
    else:
        for s in range(len(working)):
            block[t, s] = rows[source, np.uint32(working[s])]
    for s in range(len(working), -(-len(working) // _LANES) * _LANES):
        block[t, s] = 0
    age[t] = 0


@compiled
def _optimise_block(
    rows: Array, slot: Array, diagonal: Array, working: Array, y: Array, cap: Array, beta: Array,
    f: Array, has_bias: bool, bias: float, gap: float, tol: float, block: Array, age: Array,
    fresh: Array, value: Array,
) -> int:  # fmt: skip
    """Improve the working variables to `tol`, put them in `value`, and count the steps."""
    n = len(working)
    width = -(-n // _LANES) * _LANES
    g, curvature = np.zeros(width, rows.dtype), np.ones(width, rows.dtype)
    no_rise, no_fall = np.full(width, _BARRED, rows.dtype), np.full(width, _BARRED, rows.dtype)
    low, high = np.empty(n), np.empty(n)
    # Gradients are kept near `gap`, where the keys are positive and resolve small differences.
    shift = gap - bias if has_bias else 0.0
    for t in range(n):
        i = working[t]
        low[t], high[t], value[t] = min(y[i] * cap[i], 0.0), max(y[i] * cap[i], 0.0), beta[i]
        g[t], curvature[t] = y[i] - f[i] + shift, diagonal[i]
        no_rise[t] = 0 if value[t] < high[t] else _BARRED
        no_fall[t] = 0 if value[t] > low[t] else _BARRED

    scalars = np.zeros(4, rows.dtype)  # Arithmetic on these stays in the precision of K.
    scalars[1], scalars[2] = 1e-12, 1.0 / gap
    floor, unit, zero = scalars[1], scalars[2], scalars[3]
    i, j, best = 0, 0, np.int32(0)
    _load(rows, slot, working, fresh, block, age, 0)
    max_steps = min(10 * n + 2000, 2**28 // width)
    for steps in range(max_steps):
        move, best = scalars[0], np.int32(0)
        if has_bias:
            for s in range(width):
                g[s] -= move * (block[i, s] - block[j, s])
                best = _larger(best, _key(g[s] + no_rise[s], s))
            if best <= _PLACE:
                return steps
            i = int(best & _PLACE)
            _load(rows, slot, working, fresh, block, age, i)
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
            j = int(best & _PLACE)
            _load(rows, slot, working, fresh, block, age, j)
            bend = max(own + curvature[j] - block[i, j] - block[i, j], floor)
            room_i, room_j = high[i] - value[i], value[j] - low[j]
            distance = min((top - g[j]) / bend, room_i, room_j)
            value[i] = high[i] if distance == room_i else value[i] + distance
            value[j] = low[j] if distance == room_j else value[j] - distance
        else:
            for s in range(width):
                g[s] -= move * block[i, s]
                up, down = g[s] + no_rise[s], no_fall[s] - g[s]
                best = _larger(best, _key(up if up > down else down, s))
            i = j = int(best & _PLACE)
            if best <= _PLACE or 2.01 * abs(g[i]) <= tol:
                return steps
            _load(rows, slot, working, fresh, block, age, i)
            target = min(max(value[i] + g[i] / max(curvature[i], floor), low[i]), high[i])
            distance, value[i] = target - value[i], target
        scalars[0] = distance
        for t in (i, j):
            no_rise[t] = 0 if value[t] < high[t] else _BARRED
            no_fall[t] = 0 if value[t] > low[t] else _BARRED
    return max_steps


@compiled
def solve(
    rows: Array, slot: Array, diagonal: Array, members: Array, runs: Array, y: Array, cap: Array,
    beta: Array, f: Array, has_bias: bool, tol: float, max_steps: int, buffer: Array,
    working: Array, progress: Array,
) -> int:  # fmt: skip
    """Advance β and f for the rows in `members`, and say why it returned.

    After PAUSED, call again. After NEEDS_ROWS, first compute the rows of the working set.
    f is kept up to date on `runs`, which must cover the members.
    """
    limit = min(len(working) - 1, len(rows))
    value, changed = np.empty(limit), np.empty(limit, np.int32)
    seats, fresh = np.empty(limit, np.int32), np.empty(limit, np.uint32)
    marks, age = np.zeros(len(slot), np.int8), np.empty(limit, np.int32)
    work, n_seated, size = 0.0, 0, 0
    while work < _PAUSE_AFTER:
        gap = _choose(members, y, cap, beta, f, has_bias, tol, limit, working, progress)
        if not gap > tol:
            return SOLVED
        if progress[STEPS] >= max_steps:
            return CAPPED
        chosen = working[: int(progress[N_WORKING])]
        for i in chosen:
            if slot[i] < 0:
                return NEEDS_ROWS
        if len(chosen) > size:
            n_seated, size = 0, min(limit, 2 * len(chosen))
        n_seated, n_fresh = _seat(chosen, seats, n_seated, marks, fresh)
        for t in range(n_seated):
            age[t] += 1
        for t in fresh[:n_fresh]:
            age[t] = 2
        chosen, stride = seats[:n_seated], (-(-size // _LANES) | 1) * _LANES
        gain = _WHOLE_GAIN if n_seated == len(members) else _ROUND_GAIN
        steps = _optimise_block(
            rows, slot, diagonal, chosen, y, cap, beta, f, has_bias, progress[BIAS], gap,
            max(gain * gap, 0.9 * tol), buffer[: size * stride].reshape(size, stride), age,
            fresh[:n_fresh], value,
        )  # fmt: skip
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


@compiled
def runs_of(flags: Array) -> Array:
    """The [start, stop) of each run of true flags."""
    runs = np.empty((len(flags) // 2 + 1, 2), np.int64)
    count, inside = 0, False
    for i in range(len(flags) + 1):
        flag = i < len(flags) and flags[i]
        if flag != inside:
            runs[count, int(inside)] = i
            count += inside
            inside = flag
    return runs[:count]


@compiled
def _runs_between(runs: Array, length: int) -> Array:
    between = np.zeros((len(runs) + 1, 2), np.int64)
    for run in range(len(runs)):
        between[run, 1], between[run + 1, 0] = runs[run, 0], runs[run, 1]
    between[-1, 1] = length
    return between


@borrowing
def _copy_runs(source: Array, runs: Array, target: Array) -> None:
    for run in range(len(runs)):
        for i in range(runs[run, 0], runs[run, 1]):
            target[i] = source[i]


@compiled
def leave_out(
    members: Array, folds: Array, fold: int, cap: Array, beta: Array, has_bias: bool
) -> tuple[Array, Array, Array]:
    """Turn a solution into a feasible start without one fold.

    Returns the remaining members, and the rows whose β changed with the change.
    """
    n = len(members)
    kept, changed, change = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n)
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
        side, free = np.sign(excess), 0.0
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
    return kept[:n_kept], changed[:n_changed], change[:n_changed]


@compiled
def solve_small_columns(
    gram: Array, diagonal: Array, signs: Array, columns: Array, starts: Array, cap: Array,
    folds: Array, has_bias: bool, tol: float, max_steps: int, buffer: Array, betas: Array,
    biases: Array, margins: Array, solved: Array,
) -> None:  # fmt: skip
    """Solve many columns of few rows, with their folds, at no Python cost for each.

    Codeword r owns rows starts[r]:starts[r + 1]. The results are fits × columns × rows. A column
    that takes more than `max_steps` is left unsolved, since this loop cannot pause. A row with a
    cap of 0 is in no fit.
    """
    m = len(gram)
    slot, members, working = np.arange(m), np.empty(m, np.int32), np.empty(m + 1, np.int32)
    y, f, full_f, progress = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(3)
    own_runs = np.empty((len(starts), 2), np.int64)
    support, values = np.empty(m + 1, np.int32), np.empty(m + 1)
    for column in columns:
        n, n_runs = 0, 0
        for r in range(signs.shape[1]):
            if signs[column, r] != 0:
                if r == 0 or signs[column, r - 1] == 0:
                    own_runs[n_runs, 0] = starts[r]
                    n_runs += 1
                own_runs[n_runs - 1, 1] = starts[r + 1]
                for i in range(starts[r], starts[r + 1]):
                    members[n], y[i], full_f[i] = i, signs[column, r], 0.0
                    n += cap[i] > 0
        own, runs, status = members[:n], own_runs[:n_runs], SOLVED
        for fit in range(len(betas)):
            kept, beta = own, betas[fit, column]
            for i in own:
                beta[i] = betas[0, column, i]
            _copy_runs(full_f, runs, f)
            if fit > 0:
                kept, changed, change = leave_out(own, folds, fit - 1, cap, beta, has_bias)
                add_rows(gram, slot, changed, change, runs, f)
            progress[STEPS] = 0
            status |= solve(
                gram, slot, diagonal, kept, runs, y, cap, beta, f, has_bias, tol, max_steps,
                buffer, working[: n + 1], progress,
            )  # fmt: skip
            biases[fit, column], n_support = progress[BIAS], 0
            if fit == 0:
                _copy_runs(f, runs, full_f)
            for i in own:
                support[n_support], values[n_support] = i, beta[i]
                n_support += beta[i] != 0
            if margins.shape[2] > 0:
                others = _runs_between(runs, m)
                for run in range(len(others)):
                    f[others[run, 0] : others[run, 1]] = 0.0
                add_rows(gram, slot, support[:n_support], values, others, f)
                for i in range(m):
                    margins[fit, column, i] = f[i] + progress[BIAS]
        solved[column] = status == SOLVED
