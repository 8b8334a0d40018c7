"""th.loss: a family's negative log-likelihood, for training a model in NumPy, PyTorch or JAX."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import array_api_compat
import numpy as np

from thetahat.aliases import Array, Column, Fixed, Prior
from thetahat.errors import DataError, fixed_by_name, refuse_lazy, unknown
from thetahat.families import lookup, vector_name
from thetahat.families.base import Family
from thetahat.families.links import predictors
from thetahat.inputs.checks import requirement
from thetahat.inputs.columns import numbers_in
from thetahat.inputs.containers import is_masked
from thetahat.inputs.pairing import paired
from thetahat.integrations.backends import Backend, backend_of
from thetahat.integrations.loss_formulas import EVENT, RowLoss, penalty_loss, row_loss
from thetahat.likelihood.priors import checked_prior
from thetahat.symbolic.expr import ZERO, substitute, symbol

_REDUCTIONS = ("mean", "sum", "none")
_COEFFICIENT = "_coefficient"


class _Arrays:
    """The library, device and precision of a call, which are those of the model's outputs."""

    _known: ClassVar[dict[Any, _Arrays]] = {}

    def __init__(self, outputs: Sequence[Any]) -> None:
        for value in outputs:
            refuse_lazy(value, "An argument of a loss")
        arrays = [value for value in outputs if array_api_compat.is_array_api_obj(value)]
        arrays = [value for value in arrays if not isinstance(value, np.ndarray | np.generic)] or arrays
        first = arrays[0] if arrays else np.zeros(())
        self.xp = xp = array_api_compat.array_namespace(first)
        self.backend: Backend = backend_of(xp)
        is_jax = array_api_compat.is_jax_namespace(xp)
        self.device: Any = None if is_jax else array_api_compat.device(first)
        self.index = xp.int32 if is_jax else xp.int64
        self._kind = np.ndarray if isinstance(first, np.generic | np.ndarray) else type(first)
        self.plain = {self._kind, float, int, type(None)}  # types that have no index and no mask
        dtypes = {array.dtype for array in arrays if xp.isdtype(array.dtype, "real floating")}
        self.dtype = dtypes.pop() if len(dtypes) == 1 else xp.result_type(*dtypes) if dtypes else xp.asarray(0.0).dtype
        self.working = xp.float32 if xp.finfo(self.dtype).bits < 32 else self.dtype

    @classmethod
    def of(cls, outputs: Sequence[Any]) -> _Arrays:
        """Working these out takes longer than the loss of a small batch, so they are kept."""
        key = tuple([(type(v), getattr(v, "dtype", None), getattr(v, "device", None)) for v in outputs])
        return cls._known.get(key) or cls._known.setdefault(key, cls(outputs))

    def own(self, value: Any, what: str) -> Any:
        """The value as an array of this library."""
        if type(value) is self._kind:
            return value
        refuse_lazy(value, "An argument of a loss")
        if is_masked(value) and np.ma.is_masked(value):
            raise DataError(f"{what} has masked values, and only y may have them. Mask those rows of y, and fill it.")
        is_numpy = isinstance(value, np.ndarray | np.generic)
        if (
            not is_numpy
            and array_api_compat.is_array_api_obj(value)
            and array_api_compat.array_namespace(value) is self.xp
        ):
            return value
        try:
            return self.xp.asarray(np.array(numbers_in(value, what)), device=self.device)
        except (TypeError, ValueError, RuntimeError) as error:
            raise DataError(f"{what} must be an array of numbers: {error}") from None

    def real(self, value: Any, what: str) -> Any:
        array = self.own(value, what)
        return array if array.dtype == self.working else self.xp.astype(array, self.working)

    def column(self, value: Any, what: str, shape: tuple[int, ...]) -> Any:
        """An array that broadcasts to the shape of y. One that would enlarge y is nearly always a mistake."""
        array = self.real(value, what)
        if array.shape != shape:
            own, shape = tuple(array.shape), tuple(shape)
            if len(own) > len(shape) or any(a not in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False)):
                raise DataError(f"{what} has shape {own}, which does not match the rows, of shape {shape}. Reshape it.")
        return array

    def broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        return array if array.shape == shape else self.xp.broadcast_to(array, shape)

    def check(self, values: Any, what: str, low: float, high: float, closed: tuple[bool, bool] = (True, True)) -> float:
        """Refuse values out of range, and return the least. That is `low` where they cannot be seen."""
        if 0 in values.shape or not (limits := self.backend.limits(values)):
            return low
        least, most = limits
        for value, margin, may_touch in ((least, least - low, closed[0]), (most, high - most, closed[1])):
            if not (math.isfinite(value) and (margin >= 0 if may_touch else margin > 0)):
                need = requirement(low, high, closed) if math.isfinite(value) else "finite and not missing"
                raise DataError(f"{what} must be {need}, but one value is {value:g}.")
        return least


class Loss:
    """Minus the log-likelihood, with all constants, as `th.loss` returns it. Call it with y and a model's outputs.

    Parameters
    ----------
    family
        A name, or the result of `th.family`.
    prior
        As in `th.loss`.
    link
        Of the main parameter.
    fixed
        The values of parameters that are known.

    Attributes
    ----------
    outputs : tuple of str
        The parameters that the outputs stand for, in order.
    links : dict
        The link of each, on whose scale its output is.

    Examples
    --------
    >>> import thetahat as th
    >>> th.loss("weibull").links
    {'scale': 'log', 'shape': 'log'}
    """

    outputs: tuple[str, ...]
    links: dict[str, str]

    def __init__(
        self, family: str | Family, prior: Prior | None = None, link: str | None = None, fixed: Fixed | None = None
    ) -> None:
        self._arguments = family, prior, link, fixed
        self._functions: dict[Any, Any] = {}
        if vector_name(family) == "categorical":
            if link is not None or fixed is not None:
                raise DataError("The categorical loss takes no link and no fixed values: its link is the softmax.")
            self.family, self._form, self.outputs, self.links = "categorical", None, ("p",), {"p": "softmax"}
        else:
            self._form = form = predictors(lookup(family), link)
            self._fixed = {
                name: self._checked(name, v) for name, v in {**form.family.defaults, **fixed_by_name(fixed)}.items()
            }
            self.family, self.outputs = form.family.name, tuple(name for name in form.names if name not in self._fixed)
            self.links = {name: form.links[name].name for name in self.outputs}
            if not self.outputs:
                raise DataError(f"Every parameter of {self.family} is fixed, so a model has nothing to predict.")
        self._penalties = self._checked_priors(prior)

    def _checked(self, name: str, value: Any) -> float:
        assert self._form is not None
        if name not in self._form.domains:
            raise unknown(f"{self._form.family.name} parameter", name, self._form.domains)
        if not isinstance(value, int | float | np.number) or not self._form.domains[name].contains(value):
            raise DataError(f"{name} must be {self._form.domains[name].description}, not {value!r}.")
        return float(value)

    def _checked_priors(self, prior: Any) -> dict[str, RowLoss]:
        penalties, priors = {}, prior if isinstance(prior, Mapping) else {} if prior is None else {_COEFFICIENT: prior}
        for name, one in priors.items():
            if name != _COEFFICIENT and (self._form is None or name not in self.outputs):
                raise unknown("parameter for a prior", name, self.outputs if self._form else ())
            value = self._form.natural[name] if self._form and name != _COEFFICIENT else symbol(name)
            penalties[name] = penalty_loss(checked_prior(name, one), value)
        return penalties

    def __reduce__(self) -> tuple[Any, ...]:
        return Loss, self._arguments

    def __repr__(self) -> str:
        shown = (name if link == "identity" else f"{link}({name})" for name, link in self.links.items())
        return f"<Loss {self.family}(y, {', '.join(shown)})>"

    def __call__(
        self,
        y: Array | Column,
        *outputs: Array | Column,
        weights: Array | Column | None = None,
        event: Array | Column | None = None,
        trials: Array | Column | None = None,
        coefficients: Array | Sequence[Array] | None = None,
        reduction: str = "mean",
    ) -> Any:
        """The loss of a model's outputs.

        Parameters
        ----------
        y
            The responses; for categorical, class numbers or each class's probability. Masked rows have weight 0.
        *outputs
            One array or number for each of `self.outputs`, on the scale of its link. Those left off the end are 0.
        weights
            How often each row occurred.
        event
            0 where y is only a lower bound (right censoring), and otherwise 1.
        trials
            The number of attempts behind each count, for the binomial families.
        coefficients
            The array, or list of arrays, on which a lone prior is placed.
        reduction
            "mean" (the sum over the total weight), "sum", or "none" for each row's weighted loss.

        Returns
        -------
        array
            In the library, dtype and device of the outputs, and differentiable there.

        Examples
        --------
        >>> import numpy as np
        >>> import thetahat as th
        >>> th.loss("bernoulli")([1, 1], np.array([0.0, -1000.0]), reduction="none").round(3).tolist()
        [0.693, 1000.0]
        """
        if reduction not in _REDUCTIONS:
            raise unknown("reduction", reduction, _REDUCTIONS)
        if not 1 <= len(outputs) <= len(self.outputs):
            raise DataError(f"{self!r} takes y and then 1 to {len(self.outputs)} outputs, but got {len(outputs)}.")
        arrays = _Arrays.of(outputs)
        xp = arrays.xp
        if not arrays.plain.issuperset(map(type, (y, weights, event, trials, *outputs))):
            named = dict(zip(self.outputs, outputs, strict=False))
            paired({"y": y, "weights": weights, "event": event, "trials": trials, **named})
            if is_masked(y) and np.ma.is_masked(y):
                y, weights = self._without_masked(arrays, y, outputs[0], weights)
        if self._form is not None:
            rows = self._rows(arrays, y, outputs, event, trials)
        elif event is None and trials is None:
            rows = _cross_entropy(arrays, y, arrays.real(outputs[0], "The logits"))
        else:
            raise DataError("The categorical loss takes no event and no trials.")
        count: Any = math.prod(rows.shape)
        if weights is not None:
            weights = arrays.broadcast(arrays.column(weights, "weights", rows.shape), rows.shape)
            if arrays.check(weights, "weights", 0, math.inf) == 0:  # a row that does not count may have any loss
                rows = xp.where((weights == 0) & ~xp.isfinite(rows), xp.zeros_like(rows), rows)
            rows, count = rows * weights, arrays.backend.sum(weights) if reduction == "mean" else 1
        if reduction == "mean" and weights is None:
            if not count:
                raise DataError("There are no rows to take the mean loss of.")
            rows = arrays.backend.mean(rows)
        elif reduction != "none":
            rows = arrays.backend.sum(rows) / count if reduction == "mean" else arrays.backend.sum(rows)
        if self._form is not None and arrays.backend.has_nan(rows):  # y is searched only then, to spare a pass
            _refuse_missing(arrays, y, weights)
        if self._penalties or coefficients is not None:
            if reduction == "none":
                raise DataError("A prior belongs to no single row, so it needs reduction='mean' or 'sum'.")
            rows = rows + self._penalty(arrays, outputs, coefficients) / (count if reduction == "mean" else 1)
        return rows if rows.dtype == arrays.dtype else xp.astype(rows, arrays.dtype)

    def _without_masked(self, arrays: _Arrays, y: Any, output: Any, weights: Any) -> tuple[np.ndarray, Any]:
        """A masked row has weight 0, and in place of its value the least of the others."""
        mask = np.ma.getmaskarray(y)
        if mask.all():
            raise DataError("Every value of y is masked.")
        if self._form is None and y.shape == np.shape(output):  # each class's probability
            mask = np.asarray(mask.any(axis=-1))
        counted = arrays.real(~mask, "y")
        return y.filled(y.min()), counted if weights is None else counted * arrays.column(
            weights, "weights", mask.shape
        )

    def _rows(self, arrays: _Arrays, y: Any, outputs: Sequence[Any], event: Any, trials: Any) -> Any:
        assert self._form is not None
        form, family, y = self._form, self._form.family, arrays.real(y, "y")
        shape = y.shape
        if family.has_trials != (trials is not None):
            raise DataError(f"{family.name} {'needs' if family.has_trials else 'takes no'} trials.")
        given = zip(self.outputs, outputs, strict=False)
        columns = {name: arrays.column(value, f"The output for {name}", shape) for name, value in given}
        columns["x"] = y
        if family.widest != (-math.inf, math.inf) and not family.support.circular:
            closed = (family.support.closed[0] or event is not None, family.support.closed[1])
            arrays.check(y, f"y for {family.name}", *family.widest, closed)
        if trials is not None:
            columns["trials"] = arrays.column(trials, "trials", shape)
            arrays.check(columns["trials"] - y, "trials - y", 0, math.inf)
        if event is not None:
            columns[EVENT] = arrays.column(event, "event", shape)
            arrays.check(columns[EVENT], "event", 0, 1)
        key = arrays.backend, *columns
        if (function := self._functions.get(key)) is None:
            unset = {name: substitute(form.natural[name], {name: ZERO}) for name in self.outputs[len(outputs) :]}
            formula = row_loss(form, tuple((self._fixed | unset).items()), event is not None)
            function = self._functions[key] = arrays.backend.function(formula, tuple(columns))
        return arrays.broadcast(function(*columns.values()), shape)

    def _penalty(self, arrays: _Arrays, outputs: Sequence[Any], coefficients: Any) -> Any:
        if (coefficients is None) == (_COEFFICIENT in self._penalties):
            raise DataError("A lone prior, as in th.loss(family, prior=...), and coefficients= go together: give both.")
        several = isinstance(coefficients, list | tuple) and all(map(array_api_compat.is_array_api_obj, coefficients))
        values = {name: [value] for name, value in zip(self.outputs, outputs, strict=False)}
        values[_COEFFICIENT] = coefficients if several else [coefficients]
        total = 0
        for name, formula in self._penalties.items():
            if name not in values:
                raise DataError(f"{name} has a prior, so its output must be given.")
            for value in values[name]:
                total += arrays.xp.sum(arrays.backend.function(formula, (name,))(arrays.real(value, "coefficients")))
        return total


def _refuse_missing(arrays: _Arrays, y: Any, weights: Any) -> None:
    y = arrays.real(y, "y")
    if arrays.backend.has_nan(y if weights is None else y[weights != 0]):
        raise DataError("y must be finite and not missing. Leave out such rows, or mask them: np.ma.masked_invalid(y).")


def _cross_entropy(arrays: _Arrays, y: Any, logits: Any) -> Any:
    """y holds class numbers or, in the shape of the logits, each class's probability."""
    xp, y, shape = arrays.xp, arrays.own(y, "y"), tuple(logits.shape)
    if shape and tuple(y.shape) == shape:
        y = arrays.real(y, "y")
        arrays.check(y, "y, as probabilities of the classes,", 0, 1)
        logs = arrays.backend.log_softmax(logits)
        return -xp.sum(y * xp.where((y == 0) & xp.isinf(logs), xp.zeros_like(logs), logs), axis=-1)
    if not shape or tuple(y.shape) != shape[:-1]:
        raise DataError(
            f"The logits have shape {shape}, but need that of y, {tuple(y.shape)}, and a last axis of classes."
        )
    arrays.check(y, "y, as class numbers,", 0, shape[-1] - 1)
    is_real = y.dtype != arrays.index and xp.isdtype(y.dtype, "real floating")
    if is_real and math.prod(y.shape) and (arrays.backend.limits(y % 1) or (0, 0))[1]:
        raise DataError("y must hold whole class numbers or, in the shape of the logits, probabilities.")
    return arrays.backend.cross_entropy(y if y.dtype == arrays.index else xp.astype(y, arrays.index), logits)


def loss(
    family: str | Family, prior: Prior | None = None, *, link: str | None = None, fixed: Fixed | None = None
) -> Loss:
    """A family's negative log-likelihood as a loss for training, on NumPy, PyTorch or JAX arrays.

    Parameters
    ----------
    family
        A name, or the result of `th.family`.
    prior
        A `th.dist` for each of the `coefficients` given in the call, or a dict of them for outputs' parameters.
    link
        Of the main parameter, as in `th.regress`.
    fixed
        The values of parameters that are known, and so are not outputs.

    Returns
    -------
    Loss
        A function of y and a model's outputs, each on the scale of its link.

    Examples
    --------
    >>> import numpy as np
    >>> import thetahat as th
    >>> cross_entropy = th.loss("bernoulli")
    >>> print(f"{cross_entropy([1, 0], np.zeros(2)):.4f}")
    0.6931
    """
    return Loss(family, prior, link, fixed)
