"""Models known only through the values of their log-likelihood: the base, and the one for a user's function."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.errors import DataError
from thetahat.families.base import Domain, Family
from thetahat.likelihood.differences import Differences, within
from thetahat.likelihood.model import Form, Model
from thetahat.likelihood.scores import RowScores
from thetahat.symbolic.expr import lift

_ASSUMED_TERMS = 100.0  # in a sum whose length is not known, for judging its rounding


def parameter_box(params: Mapping[str, Domain], fixed: Mapping[str, float], priors: Mapping[str, Any]) -> np.ndarray:
    """The (2, k) least and greatest values that the parameters may take."""
    box = np.empty((2, len(params)))
    for j, (name, domain) in enumerate(params.items()):
        ends = np.array([domain.low, domain.high], dtype=float)
        ends = np.where(np.isinf(ends) | domain.closed, ends, np.nextafter(ends, ends[::-1]))
        box[:, j] = fixed.get(name, np.clip(ends, *priors[name].support) if name in priors else ends)
    return box


class NumericalModel(Model):
    """A batch of one. A subclass gives `loglik`, `row_logliks` and `starts`, and is solved by `solve.numerical`."""

    advice = "Fix a parameter or give it a prior."

    def __init__(self, box: np.ndarray, n: float, scales: np.ndarray) -> None:
        """`box` holds the (2, k) bounds, and `scales` a guess at a moderate move in each coordinate."""
        self.n, self.unitless, self.scales = np.array([n]), np.zeros(len(self.names)), scales
        self.lower, self.upper = box.copy()[:, None]
        self.likelihood = Differences(self.loglik, box, n, scales)
        self.differences = Differences(self._posterior, box, n, scales) if self.priors else self.likelihood
        self.objective = self.differences

    def loglik(self, theta: np.ndarray) -> np.ndarray:
        """The log-likelihood at each of (m, k) coordinates."""
        raise NotImplementedError

    def row_logliks(self, theta: np.ndarray) -> np.ndarray:
        """Each row's log-likelihood at (k,) coordinates, with no weights in."""
        raise NotImplementedError

    def scores(self, theta: np.ndarray) -> RowScores:
        slopes = self.differences.slopes_of_terms(self.row_logliks, theta)
        return RowScores.of(slopes, self.sample.weights if self.has_sample else None)

    def log_prior(self, theta: np.ndarray) -> Any:
        values = self.natural(theta) if self.priors else theta
        return sum(prior.logpdf(values[:, self.names.index(name)]) for name, prior in self.priors.items())

    def _posterior(self, theta: np.ndarray) -> np.ndarray:
        return self.loglik(theta) + self.log_prior(theta)

    def rough(self, theta: np.ndarray) -> np.ndarray:
        """The objective's values, or something close to them that is cheaper. It only guides the search."""
        return self._posterior(theta)

    def heights(self, theta: np.ndarray, which: np.ndarray) -> np.ndarray:
        return within(self.differences.box, self.rough, theta)

    def far_from_start(self) -> contextlib.AbstractContextManager[None]:
        """Around a search of places that nobody has vouched for."""
        return contextlib.nullcontext()

    @property
    def rows(self) -> int:
        """Each evaluation calls the function many times, and each call has the overhead of some thousand rows."""
        return int(min(self.n[0], 1e7) + 1000) * (2 * len(self.names) * (len(self.names) + 1) + 9)

    def linear_form(self, j: int) -> Form | None:
        return Form(np.eye(len(self.names))[j], 0.0, lift)

    def is_open_end(self, theta: np.ndarray) -> bool:
        """Whether (k,) coordinates stand for an end of a range that is not itself allowed."""
        return False

    def no_maximum(self, sample: int) -> tuple[str, str]:
        return "", self.advice


def _takes_dict(function: Callable[..., Any], names: Sequence[str]) -> bool:
    """Whether the function wants one dict. Raises if it can take the parameters in neither way."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in that does not tell
        return False
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        needed = [
            p for p in signature.parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
        if len(needed) == 1 and needed[0].name not in names:
            return True
        raise DataError(f"The function's arguments {signature} do not match {', '.join(names)}: {error}.") from None
    return False


class FunctionModel(NumericalModel):
    """A user's log-likelihood, which returns a sum or one value a row."""

    title = "custom"
    is_cautious = True
    _is_exploring = False
    advice = "Check the function's sign and terms, bound or fix a parameter, or try another start."

    def __init__(
        self,
        function: Callable[..., Any],
        family: Family,
        start: Mapping[str, float],
        n: float | None,
        fixed: Mapping[str, float],
        priors: Mapping[str, Any],
    ) -> None:
        self.function, self.names, self.fixed, self.priors = function, tuple(start), fixed, priors
        self._as_dict, box = _takes_dict(function, self.names), parameter_box(family.params, fixed, priors)
        self._start = np.array(list(start.values()))
        for j, name in enumerate(self.names):
            if name in priors and not np.isfinite(priors[name].logpdf(start[name])):
                self._start[j] = np.clip(priors[name].ppf(0.5), *box[:, j])
        first = self.call(self._start)
        if not math.isfinite(first.sum()):
            raise DataError(
                f"The log-likelihood is {first.sum()} at the start, {self.pack(self._start)}. Start where it is finite."
            )
        self.known_n = n if n is not None else float(len(first)) if first.size > 1 else None
        super().__init__(box, self.known_n or _ASSUMED_TERMS, np.where(self._start == 0, 1, np.abs(self._start)))

    def call(self, theta: np.ndarray) -> np.ndarray:
        """What the function returns at (k,) coordinates."""
        named = dict(zip(self.names, theta, strict=True))
        try:
            with np.errstate(all="ignore"):
                result = self.function(named) if self._as_dict else self.function(**named)
        except Exception as error:
            if self._is_exploring:
                return np.array(np.nan)
            shown = ", ".join(f"{name}={float(value)!r}" for name, value in named.items())
            error.add_note(f"thetahat called the function at {shown}. Bounds, ends included, limit its calls.")
            raise
        array = np.asarray(result)
        if array.dtype.kind not in "iuf" or not array.size:
            raise DataError(f"The function must return a number or one for each row, not {result!r}.")
        return array.astype(float, copy=False)

    def loglik(self, theta: np.ndarray) -> np.ndarray:
        return np.array([self.call(point).sum() for point in theta])

    def row_logliks(self, theta: np.ndarray) -> np.ndarray:
        values = self.call(theta)
        if values.size == 1 or len(values) != self.known_n:
            raise DataError(
                "Robust errors need the function to return one value for each observation, and not their sum or the "
                "sums of groups. In an array of more dimensions, the observations must come first."
            )
        return values.reshape(len(values), -1).sum(axis=1)

    def require_unchanged(self, theta: np.ndarray, loglik: np.ndarray) -> None:
        now, then = self.loglik(theta)[0], loglik[0]
        if not abs(now - then) <= 1e-9 + 1e-12 * (abs(then) + self.n[0]):
            raise DataError(
                f"The function has changed since the fit: at the estimates it gave {then:.12g}, and now gives "
                f"{now:.12g}. A fit keeps no copy of the data that its function reads. Fit again, or bind a copy of "
                "them to the function, as functools.partial does."
            )

    @contextlib.contextmanager
    def far_from_start(self) -> Iterator[None]:
        """The function was written for the neighbourhood of its start. Where else it fails, it counts as undefined."""
        self._is_exploring = True
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            self._is_exploring = False

    def starts(self) -> np.ndarray:
        return self._start[None, None]

    def remarks(self, values: np.ndarray, on_edge: np.ndarray) -> list[str]:
        return [] if self.known_n else ["BIC needs the number of observations: pass n=, or return one value a row."]
