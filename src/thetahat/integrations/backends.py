"""Array libraries for the losses: their operations, and how each is given a formula's own derivatives.

Automatic differentiation would pass NaN back through the branch of a `where` that was not taken, and would miss the
slope where a formula switches at 0. So a library only evaluates formulas, and is told their symbolic derivatives.
"""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import array_api_compat
import numpy as np

from thetahat.integrations.loss_formulas import RowLoss, fused
from thetahat.kernels import threads
from thetahat.kernels.arrays import ArrayProgram
from thetahat.kernels.rows import evaluate
from thetahat.kernels.source import TEMPLATES, lower
from thetahat.symbolic.expr import CONSTANT, transform, walk

_ELEMENTWISE = ("abs", "atan", "cos", "exp", "expm1", "floor", "log", "log1p", "sign", "sin", "sqrt")
# PyTorch's own derivatives of these are the symbolic ones, and cost no call back into Python.
_PLAIN = ("abs", "add", "add_log_factorial", "exp", "log", "mul", "neg", "softplus", "subtract", "subtract_product")
_FACTORIALS = 1024  # entries in the table of log(k!)
_MANY = 1024  # rows, from which an operation costs more than its dispatch
_BLOCK = 1 << 15  # rows that a kernel takes at a time, so that their copies in double precision stay in the cache
_FEW_CLASSES = 16  # too few to fill a vector register, so that a softmax is quicker laid out class by class


class Backend:
    """Any library of the array API, with no derivatives."""

    def __init__(self, xp: Any) -> None:
        self.xp, self.mean, self.sum = xp, xp.mean, xp.sum
        self.library: dict[str, Callable[..., Any]] = {
            **{name: getattr(xp, name) for name in _ELEMENTWISE},
            "divide": operator.truediv,
            "pow": operator.pow,
            "subtract": operator.sub,
            "where": self.where,
            **self.native(),
        }

    def native(self) -> dict[str, Callable[..., Any]]:
        """The library's own versions of operations that would otherwise be built from their definitions."""
        return {}

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return self.xp.where(condition, a, b)

    def limits(self, values: Any) -> tuple[float, float] | None:
        """The least and greatest value, or None while a compiler traces the call and there are no values."""
        return float(self.xp.min(values)), float(self.xp.max(values))

    def has_nan(self, values: Any) -> bool:
        """False while there are no values to see."""
        limits = None if 0 in values.shape else self.limits(values)
        return limits is not None and math.isnan(limits[0])

    def cross_entropy(self, labels: Any, logits: Any) -> Any:
        picked = self.xp.take_along_axis(self.log_softmax(logits), labels[..., None], axis=-1)
        return -picked[..., 0]

    def log_softmax(self, logits: Any) -> Any:
        shifted = logits - self.xp.max(logits, axis=-1, keepdims=True)
        return shifted - self.xp.log(self.xp.sum(self.xp.exp(shifted), axis=-1, keepdims=True))

    def on_host(self, run: Callable[..., Any], args: Sequence[Any]) -> Any:
        """The result of a NumPy function of the arrays, for the package's own kernels."""
        found = run(*(np.from_dlpack(arg) for arg in args))
        return self.xp.asarray(found, dtype=args[0].dtype, device=array_api_compat.device(args[0]))

    @functools.lru_cache(maxsize=1024)  # noqa: B019  (one backend a library, for the life of the process)
    def program(self, loss: RowLoss, names: tuple[str, ...], by: tuple[str, ...]) -> Callable[..., Any]:
        """One derivative of the loss, as a function of arrays. The result may have fewer axes than they have."""
        (formula,) = lower([fused(loss.derivative(by))], frozenset(self.library))
        if any(e.args and e.op.name not in TEMPLATES and e.op.name not in self.library for e in walk([formula])):
            return lambda *args: self.on_host(_kernel(loss, names, by), args)
        # An array library's functions may refuse plain numbers, so constants are folded.
        (folded,) = transform([formula], lambda e: e if e.op is CONSTANT or e.symbols else float(evaluate(e, {})))
        if not folded.symbols:
            return lambda *args: self.xp.full_like(args[-1], float(folded.value))
        run = ArrayProgram([folded], names, self.library).run
        return lambda *args: run(*args)[0]

    def function(self, loss: RowLoss, names: tuple[str, ...], by: tuple[str, ...] = ()) -> Callable[..., Any]:
        """The loss as a function of arrays in the order of `names`, that the library can differentiate."""
        return self.program(loss, names, by)


@functools.lru_cache(maxsize=1024)
def _kernel(loss: RowLoss, names: tuple[str, ...], by: tuple[str, ...]) -> Callable[..., np.ndarray]:
    """`Backend.program` for NumPy arrays. The result has their dtype, and the shape to which they broadcast."""
    formula = loss.derivative(by)

    def run(*args: np.ndarray) -> np.ndarray:
        out = np.empty(np.broadcast(*args).shape, args[0].dtype)
        flat, columns = out.reshape(-1), dict(zip(names, (_flattened(arg, out.shape) for arg in args), strict=True))

        def fill(first: int, last: int) -> None:
            for start in range(first, last, _BLOCK):
                rows = slice(start, min(start + _BLOCK, last))
                with np.errstate(over="ignore"):
                    flat[rows] = evaluate(formula, {name: c[rows] if c.ndim else c for name, c in columns.items()})

        threads.share(fill, out.size, out.size // _BLOCK)
        return out

    return run


def _flattened(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """One number, or one for each row."""
    if array.size == 1:
        return array.reshape(())
    return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1)


class _NumPy(Backend):
    def limits(self, values: Any) -> tuple[float, float] | None:
        return float(values.min()), float(values.max())

    def has_nan(self, values: Any) -> bool:
        return super().has_nan(values) if values.ndim else math.isnan(values)

    def log_softmax(self, logits: Any) -> Any:
        return super().log_softmax(np.asfortranarray(logits) if logits.shape[-1] < _FEW_CLASSES else logits)

    def function(self, loss: RowLoss, names: tuple[str, ...], by: tuple[str, ...] = ()) -> Callable[..., Any]:
        return _kernel(loss, names, by)


class _Torch(Backend):
    def __init__(self, xp: Any) -> None:
        import torch

        self.torch = torch
        super().__init__(xp)
        self.mean, self.sum = torch.mean, torch.sum  # the array API's wrappers take longer than a small sum
        self.factorials = torch.arange(1, _FACTORIALS + 1, dtype=torch.float64, device="cpu").lgamma()
        self.few_classes = _FEW_CLASSES if torch.backends.cpu.get_cpu_capability() == "AVX512" else _FEW_CLASSES // 2

    def native(self) -> dict[str, Callable[..., Any]]:
        torch = self.torch
        return {
            **{name: getattr(torch, name) for name in _ELEMENTWISE},
            **{name: getattr(torch.special, name) for name in ("expit", "i0e", "i1e", "log_ndtr")},
            "lgamma": torch.lgamma,
            "lgamma_1": torch.digamma,
            "add_log_factorial": self.add_log_factorial,
            "softplus": functools.partial(torch.nn.functional.softplus, threshold=40),
            "subtract_product": functools.partial(torch.addcmul, value=-1),
        }

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        if type(a) is type(b) is float:
            exact = np.float32(a) == a and np.float32(b) == b  # then it need not raise the precision of the rest
            a = condition.new_full((), a, dtype=self.torch.float32 if exact else self.torch.float64)
        return self.torch.where(condition, a, b)

    def add_log_factorial(self, a: Any, k: Any) -> Any:
        """For many small whole numbers, none of them negative, a table is several times quicker than lgamma."""
        torch = self.torch
        if k.numel() > _MANY and k.is_cpu and not k.requires_grad and not torch.compiler.is_compiling():
            with contextlib.suppress(IndexError, RuntimeError):  # a count beyond the table, or no values under vmap
                if (logs := k.contiguous().frac()).sum().item() == 0:  # whose memory is used again
                    rows = math.gcd(k.numel(), 64)  # PyTorch shares rows among its threads
                    table = self.factorials.to(k.dtype).expand(rows, -1)
                    torch.gather(table, 1, k.long().reshape(rows, -1), out=logs.view(rows, -1))
                    return logs.add_(a) if k.shape == a.shape else logs + a
        return a + (k + 1).lgamma()

    def limits(self, values: Any) -> tuple[float, float] | None:
        if self.torch.compiler.is_compiling():
            return None
        try:
            low, high = values.aminmax()
            return low.item(), high.item()
        except RuntimeError:  # under vmap, or on the meta device
            return None

    def has_nan(self, values: Any) -> bool:
        if values.ndim or self.torch.compiler.is_compiling():
            return super().has_nan(values)
        try:
            return math.isnan(values.item())
        except RuntimeError:
            return False

    def cross_entropy(self, labels: Any, logits: Any) -> Any:
        if labels.ndim != 1:
            return self.cross_entropy(labels.reshape(-1), logits.reshape(-1, logits.shape[-1])).reshape(labels.shape)
        entropy, (size, classes) = self.torch.nn.functional.cross_entropy, logits.shape
        if size > _MANY and logits.is_cpu and classes < self.few_classes:
            return entropy(logits.T[None], labels[None], reduction="none")[0]
        return entropy(logits, labels, reduction="none")

    def log_softmax(self, logits: Any) -> Any:
        return logits.log_softmax(-1)

    def on_host(self, run: Callable[..., Any], args: Sequence[Any]) -> Any:
        return self.torch.from_numpy(run(*(arg.detach().cpu().numpy() for arg in args))).to(args[0])

    @functools.lru_cache(maxsize=1024)  # noqa: B019
    def function(  # type: ignore[override]
        self, loss: RowLoss, names: tuple[str, ...], by: tuple[str, ...] = ()
    ) -> Callable[..., Any]:
        torch, run = self.torch, self.program(loss, names, by)
        if all(e.op.name in _PLAIN or not e.args or not e.symbols for e in walk([fused(loss.derivative(by))])):
            return run

        def slope(j: int, args: Sequence[Any]) -> Any:
            return self.function(loss, names, (*by, names[j]))(*args)

        class Formula(torch.autograd.Function):  # type: ignore[name-defined]
            generate_vmap_rule = True

            @staticmethod
            def forward(*args: Any) -> Any:
                if all(arg.is_cpu for arg in args) and not torch.compiler.is_compiling():
                    with contextlib.suppress(RuntimeError):  # under vmap, a tensor has no values
                        return self.on_host(_kernel(loss, names, by), args)  # one pass, and not one an operation
                value = run(*args)
                return value.clone() if any(value is arg for arg in args) else value

            @staticmethod
            def setup_context(context: Any, args: Any, _: Any) -> None:
                context.save_for_backward(*args)
                context.save_for_forward(*args)

            @staticmethod
            def backward(context: Any, above: Any) -> tuple[Any, ...]:
                args, needed = context.saved_tensors, context.needs_input_grad
                slopes = (above * slope(j, args) if needed[j] else None for j in range(len(args)))
                return tuple(s if s is None else _summed_to(torch, s, arg) for s, arg in zip(slopes, args, strict=True))

            @staticmethod
            def jvp(context: Any, *tangents: Any) -> Any:
                return sum(t * slope(j, context.saved_tensors) for j, t in enumerate(tangents) if t is not None)

        return Formula.apply


def _summed_to(torch: Any, slope: Any, arg: Any) -> Any:
    if slope.shape == arg.shape:
        return slope
    return slope.expand(torch.broadcast_shapes(slope.shape, arg.shape)).sum_to_size(arg.shape)


class _Jax(Backend):
    def native(self) -> dict[str, Callable[..., Any]]:
        import jax
        import jax.scipy.special as special

        self.jax = jax
        return {
            **{name: getattr(special, name) for name in ("expit", "i0e", "i1e")},
            "lgamma": special.gammaln,
            "lgamma_1": special.digamma,
            "softplus": jax.nn.softplus,
        }

    def limits(self, values: Any) -> tuple[float, float] | None:
        if isinstance(values, self.jax.core.Tracer):
            return None
        return float((host := np.asarray(values)).min()), float(host.max())

    def log_softmax(self, logits: Any) -> Any:
        return self.jax.nn.log_softmax(logits)

    def on_host(self, run: Callable[..., Any], args: Sequence[Any]) -> Any:
        result = self.jax.ShapeDtypeStruct(np.broadcast_shapes(*(arg.shape for arg in args)), args[0].dtype)
        return self.jax.pure_callback(lambda *a: run(*map(np.asarray, a)), result, *args, vmap_method="sequential")

    @functools.lru_cache(maxsize=1024)  # noqa: B019
    def function(  # type: ignore[override]
        self, loss: RowLoss, names: tuple[str, ...], by: tuple[str, ...] = ()
    ) -> Callable[..., Any]:
        run = self.program(loss, names, by)
        formula = self.jax.custom_jvp(lambda *args: run(*args))
        zero = self.jax.custom_derivatives.SymbolicZero

        def jvp(args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            value, moved = formula(*args), [j for j, t in enumerate(tangents) if not isinstance(t, zero)]
            slopes = (self.function(loss, names, (*by, names[j]))(*args) * tangents[j] for j in moved)
            return value, sum(slopes, self.xp.zeros_like(value))

        formula.defjvp(jvp, symbolic_zeros=True)
        return self.jax.jit(formula)


@functools.cache
def backend_of(xp: Any) -> Backend:
    """The backend for an array API namespace."""
    if array_api_compat.is_numpy_namespace(xp):
        return _NumPy(xp)
    if array_api_compat.is_torch_namespace(xp):
        return _Torch(xp)
    return _Jax(xp) if array_api_compat.is_jax_namespace(xp) else Backend(xp)
