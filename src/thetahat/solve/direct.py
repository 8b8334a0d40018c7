"""A whole fit of one plain sample as one kernel: a small fit otherwise spends far longer in Python than on its data.

The kernel is assembled from the family's own start, the objective's own jets and the solver's own step. It reports
only a maximum that every rival start either reached or fell far below, and leaves all else to the general search.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.families.base import Family, x
from thetahat.families.symbolic_summary import SymbolicSummary
from thetahat.kernels.source import BLOCK, PREAMBLE, Listing, indent, lower
from thetahat.likelihood.terms import jet_sums, row_formula, sufficient
from thetahat.likelihood.univariate import exact_values
from thetahat.solve import step
from thetahat.symbolic.calculus import derivative
from thetahat.symbolic.expr import Expr, lift, substitute, symbol, where
from thetahat.symbolic.functions import floor, maximum, minimum, sqrt
from thetahat.symbolic.separate import ANCHOR
from thetahat.symbolic.tracing import Traced, as_formula

_TEMPLATE = """{preamble}
from numba import carray
from thetahat.kernels.runtime import call, greater, integers, lesser

def kernel(given, x, ordered, fixed, out, advance):
    buffer, n = scratch({scratch}), len(given)
    total, least, most = 0.0, inf, -inf
    for start in range(0, n, 1024):
        part = 0.0
        for j in range(min(1024, n - start)):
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
    {finish}
    return True
"""


class _Writer:
    """Lines that compute formulas. `names` holds the code of each symbol."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names, self.slots, self._labels = dict(names), 1, itertools.count()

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
        listing = self._listing(distinct, frozenset("x"))
        sums = [f"{s} = accumulate({s}, {code})" for s, code in zip(distinct.values(), listing.results, strict=True)]
        block = [f"size = min({BLOCK}, n - start)", " = ".join([*distinct.values(), "0.0"]), *listing.over_block(sums)]
        block += [f"{target} += {distinct[formula]}" for target, formula in targets.items()]
        head = [*listing.once, " = ".join([*targets, "0.0"]), f"for start in range(0, n, {BLOCK}):"]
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


def _limits(family: Family, fixed: Sequence[str]) -> dict[str, list[Expr]]:
    """The least and greatest value of each parameter."""
    limits = {name: [lift(domain.low), lift(domain.high)] for name, domain in family.params.items()}
    for side, (end, extreme) in enumerate(zip(family.support.ends, ("_min", "_max"), strict=True)):
        if end.value in limits:
            limits[end.value][1 - side] = symbol(extreme)
    return limits | {name: [symbol(name)] * 2 for name in fixed}


def source(family: Family, fixed: Sequence[str]) -> str:
    """The kernel that copies `given` to `x` and fits it. `advance` is the address of the solver's step.

    It returns whether it found the maximum. Then `out` holds the least and greatest value, the mean fractional part
    of counts, and the log-likelihood; for each parameter the value, then the standard error, then the coordinate, then
    the bound that holds it (0 for none, 1 the lower, 2 the upper); and the covariance of the coordinates.
    """
    domains, k = family.params, len(family.params)
    statistics, sums = sufficient(family) or (None, jet_sums(family, row_formula(family, "exact")))
    summary = SymbolicSummary(statistics or (), fixed)
    found = family.start(summary)
    guesses: list[Any] = [{**guess, **summary.fixed} for guess in ([found] if isinstance(found, Mapping) else found)]
    fraction = as_formula(summary.mean_of(x - floor(x)) if family.support.discrete else 0)

    known = {"x": "x[i]", "_n": "count", "_min": "least", "_max": "most", ANCHOR: "mean"}
    writer = _Writer(known | {name: f"fixed[{j}]" for j, name in enumerate(fixed)})
    passes, limits = writer.statistics(summary), _limits(family, fixed)
    begin: dict[str, Expr] = {}
    finish = {"0": symbol("_min"), "1": symbol("_max"), "2": fraction, "3": symbol("_value")}
    writer.names["_value"] = f"records[best, {step.VALUE}]"
    for j, (name, domain) in enumerate(domains.items()):
        ends = [domain.coordinate(limit) for limit in limits[name]]
        low, high = minimum(*ends), maximum(*ends)  # a link may be decreasing
        begin |= {f"points[0, {step.LOWER}, {j}]": low, f"points[0, {step.UPPER}, {j}]": high}
        begin[f"unitless[{j}]"] = lift(int(domain.unitless))
        for r, guess in enumerate(guesses):
            theta = domain.coordinate(as_formula(guess[name]))
            begin[f"trial[{r}, {j}]"] = minimum(maximum(where(abs(theta) < math.inf, theta, 0), low), high)

        theta, variance = symbol(f"_theta{j}"), symbol(f"_variance{j}")
        writer.names |= {
            theta.value: f"points[best, {step.THETA}, {j}]",
            variance.value: f"covariances[best, {j}, {j}]",
        }
        natural, closed_form = domain.natural(theta), guesses[0][name] if family.closed_form else None
        value = exact_values(
            Traced(natural), closed_form, [Traced(theta) == Traced(end) for end in ends], [*map(Traced, limits[name])]
        )
        bound = where(theta <= low, 1, where(theta >= high, 2, 0))
        error = where(bound > 0, math.nan, sqrt(variance) * abs(derivative(natural, theta.value)))
        finish |= {str(4 + i * k + j): item for i, item in enumerate((as_formula(value), error, theta, bound))}

    trial = {name: symbol(f"_trial{j}") for j, name in enumerate(domains)}
    writer.names |= {item.value: f"p{j}" for j, item in enumerate(trial.values())}
    jets = {f"jets[r * {len(sums.formulas)} + {i}]": substitute(jet, trial) for i, jet in enumerate(sums.formulas)}
    lines = [f"p{j} = trial[r, {j}]" for j in range(k)]
    lines += writer.sum(jets) if statistics is None else writer.assign({t: symbol("_n") * j for t, j in jets.items()})
    covariance = [f"out[{4 + (4 + i) * k + j}] = covariances[best, {i}, {j}]" for i, j in np.ndindex(k, k)]
    return _TEMPLATE.format(
        preamble=PREAMBLE,
        step=step,
        k=k,
        rivals=len(guesses),
        entries=step.BEST + 1,
        width=len(jets),
        room=(len(guesses) + 1) * max(step.BEST + 1, 5 * k, len(jets)),  # enough for any of the solver's arrays
        begin=indent(passes + writer.assign(begin), 1),
        jets=indent(lines, 3),
        finish=indent(writer.assign({f"out[{i}]": item for i, item in finish.items()}) + covariance, 1),
        scratch=writer.slots * BLOCK,
    )
