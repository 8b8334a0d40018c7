"""Distributions of labels and of vectors: categorical, multivariate normal and Dirichlet."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thetahat.aliases import Column, Numbers, Seed, Size
from thetahat.display import fields_html
from thetahat.errors import DataError, unknown
from thetahat.families.facts import Printed
from thetahat.inputs.columns import in_order, log_likelihood, numbers_in, only_column
from thetahat.inputs.containers import as_objects, column_keys, named_row
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.expr import define, symbols
from thetahat.symbolic.functions import log
from thetahat.symbolic.special import below_tangent, gamma_peak

SUM_TOLERANCE = 1e-6  # how far from 1 the sum of probabilities or proportions may be, which admits single precision

# As one operation, so that its slope is formed before anything multiplies it by a huge alpha.
_below_tangent = define("below_tangent_of", partials=lambda ratio: ((1 - ratio) / ratio,), definition=below_tangent)

# The Dirichlet log-density is the sum of SHARE over the components, less gamma_peak(total), for total = sum(alpha).
# It equals lgamma(total) + sum((alpha - 1) log(x) - lgamma(alpha)), but keeps its digits when alpha is huge.
_alpha, _total, _x = symbols("alpha total x")
SHARE = _alpha * _below_tangent(_x * (_total / _alpha)) + gamma_peak(_alpha) - log(_x)


def numbers_of(value: Any, what: str) -> np.ndarray:
    """A new array of finite floats."""
    try:
        array = np.array(numbers_in(value, what), dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"{what} must hold numbers, not {value!r}.") from None
    if not np.isfinite(array).all():
        raise DataError(f"{what} must hold finite numbers, not {array[~np.isfinite(array)].flat[0]}.")
    return array


def _listed(array: np.ndarray) -> str:
    if array.size > 9:
        return "[...]"
    return f"[{', '.join(_listed(item) if array.ndim > 1 else f'{item:.6g}' for item in array)}]"


def _points(x: Any, size: int, name: str, columns: Sequence[str]) -> np.ndarray:
    """Rows of numbers. If both they and the distribution have names for the columns, those are matched."""
    if columns and (row := named_row(x)):
        return _points(row, size, name, columns)[0]
    array = np.asarray(numbers_in(in_order(x, columns, f"this {name}"), "x"), dtype=float)
    if array.shape[-1:] != (size,):
        raise DataError(f"This {name} is of rows of {size} numbers, but the data have shape {array.shape}.")
    return array


def _shape(size: Size) -> tuple[int, ...]:
    return () if size is None else tuple(np.atleast_1d(size))


class VectorDistribution:
    """A distribution of labels or of rows of numbers: categorical, multivariate_normal or dirichlet.

    Attributes
    ----------
    name : str
        Of the family.
    params : dict
        Keyed as a fit's are.

    Examples
    --------
    >>> import thetahat as th
    >>> th.dist("categorical", red=0.2, blue=0.8).params
    {'red': 0.2, 'blue': 0.8}
    """

    name: str
    params: Mapping[Any, Any]
    printed_support: ClassVar[str]
    printed_params: ClassVar[str]
    printed: ClassVar[Printed]

    def __reduce__(self) -> tuple[Any, ...]:
        from thetahat.io.storage.hooks import reduced

        return reduced(self)

    def _repr_html_(self) -> str:
        return fields_html(self.name, self.params)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={_listed(value)}' for name, value in self.params.items())})"

    def logpdf(self, x: Column) -> Numbers:
        """The log of the density or, for labels, of the probability.

        Parameters
        ----------
        x
            A label or a row of numbers, or several of them.

        Returns
        -------
        float or ndarray
            One value for each. It is -inf outside the support, as for a label that is not a category.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("categorical", red=0.2, blue=0.8).logpdf(["red", "green"]).round(3)
        array([-1.609,   -inf])
        """
        raise NotImplementedError

    def pdf(self, x: Column) -> Numbers:
        """The density or, for labels, the probability.

        Parameters
        ----------
        x
            A label or a row of numbers, or several of them.

        Returns
        -------
        float or ndarray
            One value for each.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("dirichlet", alpha=[2, 1]).pdf([[0.25, 0.75], [0.5, 0.5]])
        array([0.5, 1. ])
        """
        return np.exp(self.logpdf(x))

    def loglik(self, x: Column) -> float:
        """The log-likelihood of a sample.

        Parameters
        ----------
        x
            A column of labels, or a table. Rows with a missing value are left out, with a warning.

        Returns
        -------
        float
            The sum over the rows, with all constants.

        Examples
        --------
        >>> import thetahat as th
        >>> round(th.dist("categorical", red=0.5, blue=0.5).loglik(["red", "blue"]), 3)
        -1.386
        """
        logs = self.logpdf(x)
        return log_likelihood(logs, np.isnan(logs))

    def rvs(self, size: Size = None, seed: Seed = None) -> Any:
        """Draw random labels or rows.

        Parameters
        ----------
        size
            How many, or their shape. None gives one.
        seed
            A number or a NumPy generator. None gives new values each time.

        Returns
        -------
        ndarray or label
            Rows of numbers lie along the last axis.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("dirichlet", alpha=[1, 2, 3]).rvs(5, seed=1).shape
        (5, 3)
        """
        raise NotImplementedError

    def to_scipy(self) -> Any:
        """Convert to SciPy's parameters and methods.

        Returns
        -------
        frozen SciPy distribution
            For labels, the multinomial of one trial, whose columns are the categories in order.

        Examples
        --------
        >>> import thetahat as th
        >>> th.dist("dirichlet", alpha=[1, 3]).to_scipy().mean()
        array([0.25, 0.75])
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(VectorDistribution):
    """A probability for each label."""

    params: Mapping[Any, float]
    name = "categorical"
    printed_support = "labels"
    printed_params = "a probability for each label"
    printed = Printed(density="p[x]", scipy="multinomial(1, p)", r="dmultinom(x, 1, p)")

    def __repr__(self) -> str:
        shown = [f"{label!r}: {p:.6g}" for label, p in self.params.items()]
        return f"categorical({{{', '.join(shown[:9])}{', ...' * (len(shown) > 9)}}})"

    def logpdf(self, x: Column) -> Numbers:
        labels, missing = as_objects(only_column(x, "x"), "x")
        p = np.fromiter((self.params.get(label, 0.0) for label in labels.flat), float, labels.size)
        p[missing.ravel()] = np.nan
        with np.errstate(divide="ignore"):
            return np.log(p).reshape(labels.shape)[()]

    def rvs(self, size: Size = None, seed: Seed = None) -> Any:
        kinds = set(map(type, self.params))
        plain = len(kinds) == 1 and kinds <= {str, int, float, bool}
        labels = np.array(list(self.params)) if plain else np.fromiter(self.params, object)
        return labels[np.random.default_rng(seed).choice(len(labels), size, p=list(self.params.values()))]

    def to_scipy(self) -> Any:
        import scipy.stats

        return scipy.stats.multinomial(1, list(self.params.values()))


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateNormal(VectorDistribution):
    """A mean vector and a positive definite covariance matrix."""

    params: Mapping[str, np.ndarray]
    columns: Sequence[str] = ()  # their names, if they have any
    name = "multivariate_normal"
    printed_support = "rows of numbers"
    printed_params = "mu, a vector; covariance, a matrix"
    printed = Printed(
        density="exp(-(x - mu)' inverse(covariance) (x - mu) / 2) / sqrt(det(2*pi * covariance))",
        scipy="multivariate_normal(mu, covariance)",
        r="mvtnorm::dmvnorm(x, mean=mu, sigma=covariance)",
    )

    @functools.cached_property
    def factor(self) -> np.ndarray:
        """The lower triangular L with L L' = covariance."""
        return np.linalg.cholesky(self.params["covariance"])

    @functools.cached_property
    def whitener(self) -> np.ndarray:
        """The inverse of `factor`."""
        return inverse_triangle(self.factor)

    def logpdf(self, x: Column) -> Numbers:
        points = _points(x, len(self.factor), self.name, self.columns)
        with np.errstate(all="ignore"):
            white = (points - self.params["mu"]) @ self.whitener.T
            distance = np.einsum("...i,...i", white, white)
        if np.isnan(distance).any():
            distance = np.where(
                np.isnan(points).any(axis=-1), np.nan, np.nan_to_num(distance, nan=np.inf, posinf=np.inf)
            )
        return -(distance + len(self.factor) * math.log(2 * math.pi)) / 2 - np.log(self.factor.diagonal()).sum()

    def rvs(self, size: Size = None, seed: Seed = None) -> np.ndarray:
        noise = np.random.default_rng(seed).standard_normal((*_shape(size), len(self.factor)))
        return self.params["mu"] + noise @ self.factor.T

    def to_scipy(self) -> Any:
        import scipy.stats

        return scipy.stats.multivariate_normal(self.params["mu"], scipy.stats.Covariance.from_cholesky(self.factor))


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(VectorDistribution):
    """Positive proportions that sum to 1, with mean alpha / sum(alpha)."""

    params: Mapping[str, np.ndarray]
    columns: Sequence[str] = ()  # their names, if they have any
    name = "dirichlet"
    printed_support = "rows of shares that sum to 1"
    printed_params = "alpha > 0"
    printed = Printed(
        density="gamma(sum(alpha)) * prod(x^(alpha - 1) / gamma(alpha))",
        scipy="dirichlet(alpha)",
        r="extraDistr::ddirichlet(x, alpha)",
    )

    def logpdf(self, x: Column) -> Numbers:
        alpha = self.params["alpha"]
        points = _points(x, len(alpha), self.name, self.columns)
        shares = evaluate(SHARE, {"alpha": alpha, "total": alpha.sum(), "x": points})
        with np.errstate(invalid="ignore"):  # einsum is quicker than sum along a short axis
            outside = np.einsum("...i->...", points <= 0) | (np.abs(np.einsum("...i->...", points) - 1) > SUM_TOLERANCE)
            inside = np.einsum("...i->...", shares) - evaluate(gamma_peak(_total), {"total": alpha.sum()})
        return np.where(outside, -np.inf, inside)[()]

    def rvs(self, size: Size = None, seed: Seed = None) -> np.ndarray:
        alpha, rng = self.params["alpha"], np.random.default_rng(seed)
        shape = (*_shape(size), len(alpha))
        if alpha.max() < 1 or alpha.max() > 1e300:  # the gamma variables could all underflow, or their sum overflow
            # One of shape a is one of shape a + 1 times U**(1/a), which is formed in logs.
            logs = (
                np.log(rng.gamma(alpha + 1, size=shape) / (alpha.max() + 1)) - rng.standard_exponential(shape) / alpha
            )
            shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
            shares /= shares.sum(axis=-1, keepdims=True)
        else:
            shares = rng.dirichlet(alpha, _shape(size))
        return np.maximum(shares, np.finfo(float).tiny, out=shares)

    def to_scipy(self) -> Any:
        import scipy.stats

        return scipy.stats.dirichlet(self.params["alpha"])


def inverse_triangle(factor: np.ndarray) -> np.ndarray:
    """The inverse of a Cholesky factor, whatever the units of its rows."""
    scale = np.abs(factor).max(axis=1)
    return np.tril(np.linalg.inv(factor / scale[:, None])) / scale


def in_order_twice(matrix: Any, columns: Sequence[str]) -> Any:
    """A covariance given as a frame, with its rows and its columns in the order of these names."""
    own = [str(key) for key in column_keys(matrix) or ()]
    if (ordered := in_order(matrix, columns, "the mean")) is matrix or len(matrix) != len(own):
        return matrix
    return numbers_of(ordered, "covariance")[[own.index(name) for name in columns]]


def checked_covariance(value: Any, size: int) -> np.ndarray:
    """A symmetric, positive definite matrix of this size."""
    matrix = numbers_of(value, "covariance")
    if matrix.shape != (size, size):
        raise DataError(f"covariance must be a {size} by {size} matrix, but its shape is {matrix.shape}.")
    spread = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(spread, spread)).any():
        raise DataError("covariance must be symmetric.")
    matrix = np.triu(matrix) + np.triu(matrix, 1).T
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise DataError("covariance must be positive definite: every combination needs a positive variance.") from None
    return matrix


def _categorical(values: Mapping[str, Any]) -> Categorical:
    by_label = values["p"] if values.keys() == {"p"} and hasattr(values["p"], "items") else values
    pairs = list(by_label.items())  # a pandas Series has them too, by its index
    if len(by_label := dict(pairs)) < len(pairs):
        raise DataError("categorical needs one probability for each label, but a label is listed twice.")
    p = numbers_of(list(by_label.values()), "categorical") if all(map(np.isscalar, by_label.values())) else None
    if p is None or not len(p):
        raise DataError("categorical needs a probability for each label: red=0.2, blue=0.8 or p={1: 0.2, 2: 0.8}.")
    if (p < 0).any() or abs(p.sum() - 1) > SUM_TOLERANCE:
        raise DataError(f"categorical probabilities must be 0 or more and sum to 1, but these sum to {p.sum():.15g}.")
    total = math.fsum(p)
    return Categorical(dict(zip(by_label, (p if abs(total - 1) < 1e-15 else p / total).tolist(), strict=True)))


def vector_distribution(name: str, values: Mapping[str, Any]) -> VectorDistribution:
    """The distribution with these values, which must be complete and possible."""
    if name == "categorical":
        return _categorical(values)
    needed = ("alpha",) if name == "dirichlet" else ("mu", "covariance")
    for key in values:
        if key not in needed:
            raise unknown(f"{name} parameter", key, needed)
    if missing := [key for key in needed if key not in values]:
        raise DataError(f"{name} needs a value for {' and '.join(missing)}.")
    vector = numbers_of(values[needed[0]], needed[0])
    columns = list(named_row(values[needed[0]]) or ())
    if name == "dirichlet":
        if vector.ndim != 1 or len(vector) < 2 or (vector <= 0).any():
            raise DataError(f"dirichlet: alpha must be a list of two or more positive numbers, not {values['alpha']}.")
        return Dirichlet({"alpha": vector}, columns)
    if vector.ndim != 1 or not len(vector):
        raise DataError(f"multivariate_normal: mu must be a list of numbers, not {values['mu']}.")
    covariance = checked_covariance(in_order_twice(values["covariance"], columns), len(vector))
    return MultivariateNormal({"mu": vector, "covariance": covariance}, columns)
