"""A whole fit of one sample as one kernel: a small fit otherwise spends far longer in Python than on its data.

The kernel is assembled from the family's own start, the objective's own jets and the solver's own step. It reports
only a maximum that every rival start either reached or fell far behind, and leaves all else to the general search.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.families.base import Domain, Family, x
from thetahat.families.symbolic_summary import SymbolicSummary
from thetahat.families.tails import upper
from thetahat.kernels.source import BLOCK, PREAMBLE, Listing, indent, lower
from thetahat.likelihood.model import exact_values
from thetahat.likelihood.space import space_of
from thetahat.likelihood.terms import jet_sums, row_formula, sufficient
from thetahat.solve import step
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, equal, lift, substitute, symbol, walk, where
from thetahat.symbolic.functions import floor, log, maximum, minimum, sqrt
from thetahat.symbolic.separate import ANCHOR
from thetahat.symbolic.tracing import Traced, as_formula

_LONG_BLOCK = 1024  # rows, where no buffer limits them; a product of this many mantissas cannot overflow
_TEMPLATE = """{preamble}
from numba import carray
from thetahat.kernels.runtime import call, greater, integers, lesser, multiply, split

def kernel(given, upper, x, ordered, fixed, out, advance):
    buffer, n = scratch({scratch}), len(given)
    total, least, most = 0.0, inf, -inf
    for start in range(0, n, {long_block}):
        part = 0.0
        for j in range(min({long_block}, n - start)):
            value = x[uint64(start + j)] = given[uint64(start + j)]
            part, least, most = accumulate(part, value), lesser(least, value), greater(most, value)
        total += part
    if not abs(total) < inf:
        return False
    count = float(n)
    mean = lesser(greater(total / count, least), most)

    trial, unitless = carray(scratch({room}), ({rivals}, {k})), carray(scratch({k}), {k})
    points = carray(scratch({room}), ({rivals} + 1, 5, {k}))
    records = carray(scratch({room}), ({rivals} + 1, {entries}))
    covariances = carray(scratch({room}), ({rivals}, {k}, {k}))
    active, outcomes = carray(integers({rivals}), {rivals}), carray(integers({rivals}), {rivals})
    jets, work = scratch({room}), carray(scratch({room}), ({k} + 1, {k}))
    {begin}
    for r in range({rivals}):
        active[r] = r
        for j in range({entries}):
            records[r, j] = 0.0
        records[r, {step.SIZE}], records[r, {step.VALUE}], records[r, {step.BEST}] = count, -inf, -inf
        for j in range({k}):
            points[r, {step.THETA}, j] = points[r, {step.ORIGIN}, j] = trial[r, j]
            points[r, {step.LOWER}, j] = points[0, {step.LOWER}, j]
            points[r, {step.UPPER}, j] = points[0, {step.UPPER}, j]
            for column in range({k}):
                covariances[r, j, column] = 0.0

    left = {rivals}
    while left:
        for r in range(left):
            {jets}
        taken = (carray(jets, (left, {width})), carray(jets, (left, 0)), active, trial)
        left = call(advance, taken + (points, records, unitless, work, outcomes, covariances))

    best = 0
    for r in range({rivals}):
        if outcomes[r] != {step.MAXIMUM} and outcomes[r] != {step.OUTCLASSED}:
            return False
        if outcomes[r] == {step.MAXIMUM} and (
            outcomes[best] != {step.MAXIMUM} or records[r, {step.VALUE}] > records[best, {step.VALUE}]
        ):
            best = r
    for r in range({rivals}):
        if outcomes[r] == {step.MAXIMUM} and records[r, {step.VALUE}] < records[best, {step.VALUE}] - 1e-5:
            return False  # where there are two peaks there may be more
    {finish}
    return True
"""


class _Writer:
    """Lines that compute formulas. `names` holds the code of each symbol."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names, self.slots, self._labels = dict(names), 1, itertools.count()

    def read(self, code: str) -> Expr:
        """A symbol for something that the kernel holds."""
        self.names[code] = code
        return symbol(code)

    def _listing(self, formulas: Iterable[Expr], varying: frozenset[str]) -> Listing:
        listing = Listing(lower(list(formulas)), self.names, varying, f"v{next(self._labels)}_")
        self.slots = max(self.slots, listing.slots)
        return listing

    def assign(self, targets: Mapping[str, Expr]) -> list[str]:
        listing = self._listing(targets.values(), frozenset())
        return [*listing.once, *(f"{target} = {code}" for target, code in zip(targets, listing.results, strict=True))]

    def sum(self, targets: Mapping[str, Expr]) -> list[str]:
        """Set each target to its formula's sum over the rows."""
        distinct = {formula: f"s{j}" for j, formula in enumerate(dict.fromkeys(targets.values()))}
        # A sum of logarithms that nothing else needs is the logarithm of a product, which is several times quicker.
        inner = {arg for item in walk(distinct) for arg in item.args}
        logs = {formula for formula in distinct if formula.op is log and formula not in inner}
        listing = self._listing((f.args[0] if f in logs else f for f in distinct), frozenset(["x", upper.value]))
        rows = BLOCK if listing.slots else _LONG_BLOCK
        before, each, after = [f"size = min({rows}, n - start)", " = ".join([*distinct.values(), "0.0"])], [], []
        for (formula, s), code in zip(distinct.items(), listing.results, strict=True):
            if formula in logs:
                before.append(f"{s}_product = 1.0")
                each += [f"factor = {code}", "twos, rest = split(factor)"]
                each.append(
                    f"{s}_product = multiply({s}_product, where(factor > 0, where(factor < inf, rest, nan), nan))"
                )
                after.append(f"{s} = {s} * {math.log(2)!r} + log({s}_product)")
            each.append(f"{s} = accumulate({s}, {'twos' if formula in logs else code})")
        block = [*before, *listing.over_block(each), *after]
        block += [f"{target} += {distinct[formula]}" for target, formula in targets.items()]
        head = [*listing.once, " = ".join([*targets, "0.0"]), f"for start in range(0, n, {rows}):"]
        return [*head, *(f"    {line}" for line in block)]

    def statistics(self, summary: SymbolicSummary) -> list[str]:
        """Each pass over the rows takes all the means that need only earlier ones."""
        for p, name in summary.shares.items():
            self.names[name] = f"(ordered[-int(floor(-{p!r} * count)) - 1] / 2 + ordered[int({p!r} * count)] / 2)"
        lines: list[str] = []
        while due := {
            name: formula
            for formula, name in summary.means.items()
            if name not in self.names and formula.symbols <= self.names.keys()
        }:
            lines += self.sum(due)
            self.names |= {name: f"({name} / count)" for name in due}
        return lines


def _limits(family: Family, name: str, fixed: Sequence[str]) -> list[Expr]:
    """A parameter's values at the lower and at the upper bound of its coordinate."""
    domain, (low, high) = family.params[name], family.support.ends
    if name in fixed:
        return [symbol(name)] * 2
    least = symbol("_max") if high.value == name else lift(domain.low)
    most = symbol("_min") if low.value == name else lift(domain.high)
    first, last = space_of(family).range_coordinates[:, list(family.params).index(name)]
    return [least, most] if first < last else [most, least]


def _begin(j: int, domain: Domain, limits: list[Expr], guesses: list[Any]) -> dict[str, Expr]:
    """The solver's bounds and starts for coordinate j."""
    low, high = map(domain.coordinate, limits)
    state = {f"points[0, {step.LOWER}, {j}]": low, f"points[0, {step.UPPER}, {j}]": high}
    for r, guess in enumerate(guesses):
        theta = domain.coordinate(as_formula(guess))
        state[f"trial[{r}, {j}]"] = minimum(maximum(where(abs(theta) < math.inf, theta, 0), low), high)
    return state | {f"unitless[{j}]": lift(int(domain.unitless))}


def _finish(writer: _Writer, j: int, domain: Domain, limits: list[Expr], closed_form: Any) -> list[Expr]:
    """Parameter j's entries of `out`."""
    theta, low, high = (writer.read(f"points[best, {row}, {j}]") for row in (step.THETA, step.LOWER, step.UPPER))
    natural, on_end = domain.natural(theta), (theta <= low, theta >= high)
    value = exact_values(Traced(natural), closed_form, [*map(Traced, on_end)], [*map(Traced, limits)])
    bound = where(on_end[0], 1, where(on_end[1], 2, 0))
    error = sqrt(writer.read(f"covariances[best, {j}, {j}]")) * abs(derivative(natural, theta.value))
    return [as_formula(value), where(bound > 0, math.nan, error), theta, bound]


class Direct:
    """The `source` of the kernel for a family with these parameters fixed, how many `rivals` it climbs, and whether it
    `sorts`, that is, reads the values in order from `ordered`.

    The kernel copies `given` to `x`, and returns whether it found the maximum. If `censored`, `upper` equals x or is
    inf. `advance` is the address of the solver's step. `out` then holds the least and greatest value, the share of rows
    that are of another kind, and the log-likelihood; for each parameter its value, standard error, coordinate and bound
    (0 for none, 1 the lower, 2 the upper); and the covariance of the coordinates.
    """

    def __init__(self, family: Family, fixed: Sequence[str], censored: bool) -> None:
        row, misfit = row_formula(family, "exact"), where(floor(x) < x, 1, 0) * family.support.discrete
        if censored:
            row = where(x < upper, substitute(row_formula(family, "above"), {"_lower": x}), row)
            misfit = where(equal(x, upper), 0, where(upper < math.inf, 1, 0))
        statistics, sums = (None if censored else sufficient(family)) or (None, jet_sums(family, row))
        summary, k = SymbolicSummary(statistics or (), fixed), len(family.params)
        guesses = [{**guess, **summary.fixed} for guess in family.starts(summary)]
        misfits = as_formula(summary.mean_of(misfit))
        self.rivals, self.sorts = len(guesses), bool(summary.shares)

        known = {"x": "x[i]", upper.value: "upper[i]", "_n": "count", "_min": "least", "_max": "most", ANCHOR: "mean"}
        writer = _Writer(known | {name: f"fixed[{j}]" for j, name in enumerate(fixed)})
        passes = writer.statistics(summary)
        begin: dict[str, Expr] = {}
        out = [symbol("_min"), symbol("_max"), misfits, writer.read(f"records[best, {step.VALUE}]")]
        for j, (name, domain) in enumerate(family.params.items()):
            limits, own = _limits(family, name, fixed), [guess[name] for guess in guesses]
            begin |= _begin(j, domain, limits, own)
            out += _finish(writer, j, domain, limits, own[0] if family.closed_form and not censored else None)
        out += [writer.read(f"covariances[best, {i}, {j}]") for i, j in np.ndindex(k, k)]

        trial, width = {name: writer.read(f"p{j}") for j, name in enumerate(family.params)}, len(sums.formulas)
        jets = {f"jets[r * {width} + {i}]": substitute(jet, trial) for i, jet in enumerate(sums.formulas)}
        totals = {target: symbol("_n") * jet for target, jet in jets.items()}
        evaluate = writer.sum(jets) if statistics is None else writer.assign(totals)
        self.source = _TEMPLATE.format(
            preamble=PREAMBLE,
            step=step,
            k=k,
            long_block=_LONG_BLOCK,
            rivals=self.rivals,
            entries=step.BEST + 1,
            width=width,
            room=(self.rivals + 1) * max(step.BEST + 1, 5 * k, width),  # enough for any of the solver's arrays
            begin=indent(passes + writer.assign(begin), 1),
            jets=indent([*(f"p{j} = trial[r, {j}]" for j in range(k)), *evaluate], 3),
            finish=indent(writer.assign({f"out[{i}]": item for i, item in enumerate(out)}), 1),
            scratch=writer.slots * BLOCK,
        )
