"""One safeguarded Newton step for each problem of a batch, with the tests that verify a maximum.

These are plain loops over small arrays. The same text runs as Python for a first small fit and compiled after that,
so it imports nothing of ours.
"""

import math

import numpy as np

ROUNDS_AS_PYTHON = True  # no fused operations when compiled, so that an ascent takes the same path in both tiers

# Outcomes.
RUNNING = -1
MAXIMUM = 0  # zero score and negative curvature in every coordinate that no bound holds
LEVELS_OFF = 1  # the gains vanish but the steps do not: the top is at infinity
RUNS_AWAY = 2  # still rising, far from the start or against the edge of where the objective exists
FLAT = 3  # zero score without negative curvature
STALLED = 4
BAD_START = 5
OUTCLASSED = 6  # abandoned, far below a maximum that a rival start has reached

# Rows of a problem's `points`.
THETA, ORIGIN, STEP, LOWER, UPPER = range(5)
# Entries of a problem's `record`. FIRM is the least pivot, or 0 without negative curvature.
VALUE, SIZE, FIRST_VALUE, DECREMENT, FIRM, VOLUME, LENGTH, BOOST, DETOUR = range(9)
EVALUATIONS, QUIET, DRIFT, IDLE, WALLS, STEADY = range(9, 15)
# DAMPING shortens the first steps of a cautious ascent. One that may end within SLACK of its rivals' BEST is finished.
# HASTE is how many of MOST_EVALUATIONS it goes without.
DAMPING, SLACK, HASTE, LEADER, BEST = range(15, 20)

MOST_EVALUATIONS = 400
EPSILON = 2.220446049250313e-16
# A maximum is accepted within 1e-7 of one observation's standard error, and the last step squares that distance.
TOLERANCE = 1e-14
NOISE_FLOOR = 1e-8  # a decrement that stays below this, 1e-4 of a standard error, is rounding in the objective
SINGULAR = 1e-14  # the smallest trusted pivot of the Hessian scaled to a unit diagonal
WELL_CURVED = 1e-3  # a smaller least pivot is watched for one more step
LOST = 5.0  # with 1 more for each observation, how far below a rival a long ascent is given up
FAR = 15.0  # in a unitless coordinate: a factor of millions
RELAXATION = 3.0  # what each accepted step divides the damping by
LEAST_DAMPING = 2e-3
TRUSTED = 0.3  # a least pivot from which Newton's own step needs no damping
TOUCHING = 1e-7  # standard errors: a maximum this near to a bound is on it


def _is_finite(jet: np.ndarray, points: np.ndarray) -> bool:
    k = points.shape[1]
    finite = math.isfinite(jet[0])
    for j in range(k):
        if points[LOWER, j] < points[UPPER, j]:
            finite = finite and math.isfinite(jet[1 + j])
            if len(jet) > 1 + k:
                finite = finite and math.isfinite(jet[1 + k + j * k + j])
    return finite


def _factor(jet: np.ndarray, size: float, damping: float, work: np.ndarray) -> float:
    """Factor the scaled, negated Hessian as U'DU in work[:k]. Return its least pivot, or 0 if it is not definite.

    If not, pivots are raised as by Gill and Murray, so that the step still ascends. work[k] holds the scales; a scale
    of 0 marks a held coordinate. `damping` is Levenberg's and Marquardt's: it raises the diagonal so far that no
    coordinate's step promises to gain more than 1 / damping.
    """
    k = work.shape[1]
    scale = work[k]
    for i in range(k):
        if scale[i] != 0:
            curvature = max(abs(jet[1 + k + i * k + i]), 1e-4 * jet[1 + i] * (jet[1 + i] / size))
            curvature += damping * (curvature + jet[1 + i] * jet[1 + i]) if damping else 0.0
            scale[i] = 1 / math.sqrt(curvature) if curvature > 0 else 1.0
    bound = 1.000001
    for i in range(k):
        for j in range(i, k):
            if scale[i] == 0 or scale[j] == 0 or (damping and i == j):
                work[i, j] = 1.0 if i == j else 0.0
            else:
                work[i, j] = -jet[1 + k + i * k + j] * scale[i] * scale[j]
                bound = max(bound, abs(work[i, j]) / k)
    firm = 0.0 if damping else 1.0
    for i in range(k):
        widest = 0.0
        for j in range(i + 1, k):
            widest = max(widest, abs(work[i, j]))
        if not work[i, i] >= max(SINGULAR, widest * widest / bound):
            firm = 0.0
            work[i, i] = max(abs(work[i, i]), widest * widest / bound, SINGULAR)
        firm = min(firm, work[i, i])
        for j in range(i + 1, k):
            ratio = work[i, j] / work[i, i]
            target, source = work[j, j:], work[i, j:]
            for column in range(k - j):
                target[column] -= ratio * source[column]
            work[i, j] = ratio
    return firm


def _solve(work: np.ndarray, vector: np.ndarray) -> None:
    """Multiply `vector` in place by the inverse of the factored matrix. Held coordinates become 0."""
    k = len(vector)
    scale = work[k]
    for i in range(k):
        vector[i] = vector[i] * scale[i] if scale[i] != 0 else 0.0
    for i in range(k):
        for j in range(i + 1, k):
            vector[j] -= work[i, j] * vector[i]
    for i in range(k - 1, -1, -1):
        total = vector[i] / work[i, i]
        for j in range(i + 1, k):
            total -= work[i, j] * vector[j]
        vector[i] = total
    for i in range(k):
        vector[i] *= scale[i]


def _blocked(points: np.ndarray, j: int, heading: float) -> bool:
    at_lower, at_upper = points[THETA, j] <= points[LOWER, j], points[THETA, j] >= points[UPPER, j]
    return (at_lower and at_upper) or (at_lower and heading < 0) or (at_upper and heading > 0)


def _newton(jet: np.ndarray, points: np.ndarray, record: np.ndarray, work: np.ndarray) -> None:
    """Set the step over the coordinates that no bound holds, with its decrement and firmness."""
    k = points.shape[1]
    step = points[STEP]
    for j in range(k):
        work[k, j] = 0.0 if _blocked(points, j, jet[1 + j]) else 1.0
    again = True
    while again:
        record[FIRM] = _factor(jet, record[SIZE], record[DAMPING], work)
        for j in range(k):
            step[j] = jet[1 + j]
        _solve(work, step)
        again = False
        for j in range(k):
            if work[k, j] != 0 and _blocked(points, j, step[j]):
                work[k, j], again = 0.0, True
    record[DECREMENT] = 0.0
    for j in range(k):
        if work[k, j] != 0:
            record[DECREMENT] += jet[1 + j] * step[j]


def _travel(points: np.ndarray, unitless: np.ndarray) -> float:
    farthest = 0.0
    for j in range(len(unitless)):
        farthest = max(farthest, unitless[j] * abs(points[THETA, j] - points[ORIGIN, j]))
    return farthest


def _give_up(points: np.ndarray, record: np.ndarray, unitless: np.ndarray) -> int:
    if record[WALLS] >= 10 or _travel(points, unitless) > FAR:
        return RUNS_AWAY
    return FLAT if record[QUIET] and record[FIRM] < WELL_CURVED else STALLED


def _verdict(
    jet: np.ndarray, points: np.ndarray, record: np.ndarray, unitless: np.ndarray, scale: np.ndarray, before: float
) -> int:
    """Judge the point just accepted. `before` is the decrement at the point before it."""
    size, decrement = record[SIZE], record[DECREMENT]
    floor = max(NOISE_FLOOR * min(size, 1.0), 10 * TOLERANCE * size)
    # An ascent to infinity shrinks the decrement by a steady factor, and Newton's method near a peak by a growing one.
    converging = decrement <= 1e-3 * before or record[VALUE] - record[FIRST_VALUE] <= floor
    exact, settled, graininess, brink, stride, widest = record[EVALUATIONS] == 1, True, 0.0, 0.0, 0.0, 0.0
    for j in range(len(unitless)):
        spacing = EPSILON * max(abs(points[THETA, j]), unitless[j])
        reach = max(abs(points[THETA, j] - points[ORIGIN, j]), unitless[j])
        small = abs(points[STEP, j]) <= max(1e-4 * reach, 4 * spacing)
        exact = exact and (unitless[j] != 0 or abs(points[STEP, j]) <= 1e3 * spacing)
        modest = scale[j] == 0 or abs(points[STEP, j]) <= 1e-3 * math.sqrt(size) * scale[j]
        settled = settled and (small or (converging and modest and unitless[j] == 0))
        widest = max(widest, scale[j] ** 2 if unitless[j] else 0.0)
        stride = max(stride, unitless[j] * abs(points[STEP, j]))
        if scale[j] != 0:
            graininess += (spacing / scale[j]) ** 2  # the decrement left by rounding this coordinate
        elif points[LOWER, j] < points[UPPER, j]:
            brink += spacing * abs(jet[1 + j])  # what rounding the bound can change the value by
    if graininess + brink > 0.1 * size and record[FIRM] and decrement <= floor + graininess:
        return RUNS_AWAY  # a peak narrower than the spacing of floats is rounding's picture of a spike
    record[QUIET] = record[QUIET] + 1 if decrement <= floor + 4 * graininess else 0
    record[DRIFT] = record[DRIFT] + 1 if record[QUIET] and stride > 0.1 else 0
    # Beside a ridge of equal maxima the determinant is as small as the distance to it, and changes with every step.
    # So it must hold steady, unless the start was already exact.
    needed = 2 if record[FIRM] < WELL_CURVED else 0 if exact else 1
    hollow = record[FIRM] < 1e-8 and widest * min(size, 1.0) > 1e8 * record[FIRM]  # a standard error of 1e4 e-folds
    curved = record[FIRM] > 0 and record[STEADY] >= needed and not hollow
    if curved and settled and (decrement <= TOLERANCE * size or record[QUIET] >= 3):
        return MAXIMUM
    if record[QUIET] >= 12 or record[DRIFT] >= 3:  # further out, rounding could pass for a peak
        return LEVELS_OFF if curved or _travel(points, unitless) > FAR / 2 else FLAT
    return RUNNING


def _first_length(points: np.ndarray, record: np.ndarray, unitless: np.ndarray, scale: np.ndarray) -> float:
    """The share of the step to try first: no leap, and no further than a bound."""
    length = record[BOOST]
    for j in range(len(unitless)):
        step = points[STEP, j]
        if step != 0:
            room = points[UPPER, j] - points[THETA, j] if step > 0 else points[THETA, j] - points[LOWER, j]
            if unitless[j]:
                room = min(room, max(2.0, abs(points[THETA, j] - points[ORIGIN, j])))
            elif not record[FIRM] and scale[j] != 0:
                room = min(room, 3 * math.sqrt(record[SIZE]) * scale[j])
            length = min(length, room / abs(step))
    return length


def _move(points: np.ndarray, length: float, out: np.ndarray) -> None:
    """Step from THETA. A coordinate that comes within rounding of a bound lands on it exactly."""
    for j in range(len(out)):
        change = length * points[STEP, j]
        reach = points[THETA, j] + change * (1 + 1e-14)
        if change < 0 and reach <= points[LOWER, j]:
            out[j] = points[LOWER, j]
        elif change > 0 and reach >= points[UPPER, j]:
            out[j] = points[UPPER, j]
        else:
            out[j] = points[THETA, j] + change


def _visit(
    jet: np.ndarray,
    given: np.ndarray,
    trial: np.ndarray,
    points: np.ndarray,
    record: np.ndarray,
    unitless: np.ndarray,
    work: np.ndarray,
) -> int:
    """Accept the trial point and choose the next step, or shorten the step that led to it."""
    k, size = len(unitless), record[SIZE]
    record[EVALUATIONS] += 1
    first, finite = record[EVALUATIONS] == 1, _is_finite(jet, points)
    if first:
        if not finite:
            return RUNS_AWAY if jet[0] == math.inf else BAD_START
        record[FIRST_VALUE], record[DECREMENT], record[BOOST] = jet[0], math.inf, 1.0
    else:
        if record[EVALUATIONS] + record[HASTE] > MOST_EVALUATIONS:
            return _give_up(points, record, unitless)
        gain, expected = jet[0] - record[VALUE], record[LENGTH] * record[DECREMENT]
        noise = 16 * EPSILON * (abs(record[VALUE]) + size)
        # Next to a peak the change in value drowns in rounding, and the decrement is the better judge.
        blind = record[FIRM] and record[DECREMENT] < 1e-5 * min(size, 1.0) + 100 * noise
        if not (finite and gain >= (-1e-6 * min(size, 1.0) - 100 * noise if blind else 1e-4 * expected - noise)):
            record[WALLS] += not finite
            if not record[DETOUR]:
                record[LENGTH] *= min(0.5, max(0.1, expected / (2 * (expected - gain)))) if finite else 0.3
            # In a curved valley a good step ends just off the floor, so let a slow ascent step on once from there.
            slow = record[EVALUATIONS] > 8 and finite and len(given) == 0 and not record[DAMPING]
            record[DETOUR] = 1.0 if slow and not record[DETOUR] else 0.0
            return RUNNING if expected > 1e-3 * noise else _give_up(points, record, unitless)
        record[DETOUR] = 0.0
        relaxed = record[DAMPING] / RELAXATION
        record[DAMPING] = relaxed if relaxed > LEAST_DAMPING and gain > 0.1 else 0.0
        is_creeping = record[EVALUATIONS] > 40 and gain < 1e-4 and _travel(points, unitless) > 2 * FAR
        record[IDLE] = record[IDLE] + 1 if (gain <= noise or is_creeping) and record[QUIET] == 0 and not blind else 0
        slope = 0.0
        for j in range(k):
            slope += jet[1 + j] * points[STEP, j] if points[STEP, j] != 0 else 0.0
        # Far down an exponential slope Newton's steps are all one length, so lengthen them while they fall short.
        short = record[LENGTH] == record[BOOST] and slope > 0.1 * record[DECREMENT] / record[BOOST] ** 2
        record[BOOST] = 2 * record[BOOST] if short and slope > 10 * size else 1.0
    record[VALUE], before = jet[0], record[DECREMENT]
    for j in range(k):
        points[THETA, j] = trial[j]
    if len(given):
        for j in range(k):
            points[STEP, j] = given[j]
        record[DECREMENT], record[FIRM], record[STEADY] = given[k], given[k + 1], 2
    else:
        damping, record[DAMPING] = record[DAMPING], 0.0
        _newton(jet, points, record, work)
        if damping and record[FIRM] < TRUSTED and record[DECREMENT] > 1e-3:
            record[DAMPING] = damping
            _newton(jet, points, record, work)
        volume = 0.0  # half the logarithm of the determinant
        for j in range(k):
            volume += math.log(math.sqrt(work[j, j]) / work[k, j]) if work[k, j] > 0 else 0.0
        steady = not first and record[FIRM] > 0 and abs(volume - record[VOLUME]) < 0.03
        record[VOLUME], record[STEADY] = volume, record[STEADY] + 1 if steady else 0
    if record[IDLE] >= 4 or not math.isfinite(record[DECREMENT]):
        return _give_up(points, record, unitless)
    scale = work[len(work) - 1]
    record[LENGTH] = _first_length(points, record, unitless, scale)
    return _verdict(jet, points, record, unitless, scale, before)


def _land(jet: np.ndarray, points: np.ndarray, record: np.ndarray, work: np.ndarray) -> None:
    """Take the last step to a maximum. A coordinate that only rounding keeps off a bound is then held on it."""
    k = points.shape[1]
    _move(points, 1.0, points[THETA])
    record[VALUE] += record[DECREMENT] / 2
    if len(work) <= k:  # there is no Hessian
        return
    scale, landed = work[k], False
    for j in range(k):
        for bound in (LOWER, UPPER):
            if scale[j] != 0 and abs(points[THETA, j] - points[bound, j]) <= TOUCHING * scale[j]:
                points[THETA, j], scale[j], landed = points[bound, j], 0.0, True
    if landed:
        _factor(jet, record[SIZE], 0.0, work)


def kernel(
    jets: np.ndarray,
    given: np.ndarray,
    active: np.ndarray,
    trial: np.ndarray,
    points: np.ndarray,
    records: np.ndarray,
    unitless: np.ndarray,
    work: np.ndarray,
    outcomes: np.ndarray,
    covariances: np.ndarray,
) -> int:
    """Advance problem active[i], whose objective at trial[i] is jets[i]. Return how many go on.

    Those that go on are packed to the front of `active`, and their next points to the front of `trial`. The last
    entry of `points` and `records` is room to work in.
    """
    kept, spare = 0, len(points) - 1
    for i in range(len(jets)):
        p = active[i]
        outcomes[p] = _visit(jets[i], given[i], trial[i], points[p], records[p], unitless, work)
        leader = records[int(records[p, LEADER])]  # rivals share the best maximum so far through one record
        hope = records[p, VALUE] + 30 * records[p, DECREMENT] + 30 / records[p, EVALUATIONS]
        if records[p, EVALUATIONS] >= 25:  # by now an ascent that is still far below is lost, whatever it promises
            hope = min(hope, records[p, VALUE] + LOST + records[p, SIZE])
        is_behind = hope + records[p, SLACK] < leader[BEST]
        if outcomes[p] == RUNNING and records[p, EVALUATIONS] >= 6 and not records[p, DAMPING] and is_behind:
            outcomes[p] = OUTCLASSED
        if outcomes[p] == RUNNING:
            source = p
            if records[p, DETOUR]:
                source = spare
                for j in range(len(unitless)):
                    for row in range(UPPER + 1):
                        points[spare, row, j] = trial[i, j] if row == THETA else points[p, row, j]
                records[spare, SIZE], records[spare, BOOST] = records[p, SIZE], 1.0
                _newton(jets[i], points[spare], records[spare], work)
                records[spare, LENGTH] = _first_length(points[spare], records[spare], unitless, work[len(work) - 1])
            _move(points[source], records[source, LENGTH], trial[kept])
            active[kept] = p
            kept += 1
        elif outcomes[p] == MAXIMUM:
            _land(jets[i], points[p], records[p], work)
            leader[BEST] = max(leader[BEST], records[p, VALUE])
            for j in range(covariances.shape[1]):
                covariances[p, j, j] = 1.0
                _solve(work, covariances[p, j])
    return kept
