"""Losses against PyTorch's own, SciPy's densities, finite differences and th.regress."""

import math
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import scipy.stats

import thetahat as th
from thetahat.families import NAMES, lookup
from thetahat.families.distribution import Distribution
from thetahat.families.links import predictors
from thetahat.kernels.rows import evaluate


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax")


def problem(name, size=6):
    """A loss, outputs for it, the distribution that they stand for, and a sample from it."""
    loss, family, rng = th.loss(name), lookup(name), np.random.default_rng(3)
    outputs = [rng.uniform(0.1, 0.3, size) + (2 if key == "high" else 0) for key in loss.outputs]
    values = {**family.defaults, **dict(zip(loss.outputs, outputs, strict=True))}
    params = {key: evaluate(formula, values) for key, formula in predictors(family).params.items()}
    extra = {"trials": 7} if family.has_trials else {}
    truth = Distribution(family, params | extra)
    return loss, outputs, truth, truth.rvs(size, seed=1).astype(float), extra


@pytest.mark.parametrize("name", NAMES)
def test_loss_is_minus_the_log_likelihood(name):
    loss, outputs, truth, y, extra = problem(name)
    np.testing.assert_allclose(loss(y, *outputs, reduction="none", **extra), -truth.logpdf(y), rtol=1e-10, atol=1e-12)
    single = loss(y.astype(np.float32), *(o.astype(np.float32) for o in outputs), reduction="none", **extra)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, -truth.logpdf(y), rtol=1e-4, atol=1e-4)


# A sample of the families, among them each kind of distribution function: a formula, a continued fraction and a sum.
@pytest.mark.parametrize("name", [*NAMES[:5], "zero_inflated_poisson", *NAMES[8::3], "gamma", "weibull", "beta"])
def test_torch_gradients_match_differences_with_and_without_censoring(torch, name):
    loss, outputs, truth, y, extra = problem(name)
    tensors = [torch.tensor(o, requires_grad=True) for o in outputs]
    event = np.where((np.arange(6) % 2 == 0) & np.isfinite(truth.logsf(y)), 0, 1)
    censored = loss(y, *tensors, event=event, reduction="none", **extra).detach().numpy()
    np.testing.assert_allclose(censored, -np.where(event, truth.logpdf(y), truth.logsf(y)), rtol=1e-9, atol=1e-12)
    for options in ({}, {"event": event}):
        assert torch.autograd.gradcheck(
            lambda *t, options=options: loss(y, *t, **options, **extra), tensors, fast_mode=True
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_rows_with_outputs_that_broadcast(dtype):
    rng = np.random.default_rng(0)
    y, mu, log_sigma = (rng.normal(size=shape).astype(dtype) for shape in ((35_001, 3), (35_001, 1), (3,)))
    rows = th.loss("normal")(y, mu, log_sigma, reduction="none")
    expected = -scipy.stats.norm.logpdf(y.astype(float), mu, np.exp(log_sigma.astype(float)))
    assert rows.dtype == dtype
    np.testing.assert_allclose(rows, expected, rtol=20 * np.finfo(dtype).eps, atol=1e-14)


def test_known_densities():
    y = np.array([0.3, 1.2, 4.0])
    eta, other = np.array([-0.5, 0.2, 1.0]), 0.4
    np.testing.assert_allclose(
        th.loss("normal")(y, eta, other, reduction="none"), -scipy.stats.norm.logpdf(y, eta, math.exp(other))
    )
    shape = math.exp(other)
    expected = -scipy.stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape)
    np.testing.assert_allclose(th.loss("gamma")(y, eta, other, reduction="none"), expected)
    np.testing.assert_allclose(th.loss("gamma", fixed={"shape": shape})(y, eta, reduction="none"), expected)
    np.testing.assert_allclose(th.loss("laplace")(y, eta), np.abs(y - eta).mean() + math.log(2))
    probit = th.loss("bernoulli", link="probit")([1, 0, 1], eta, reduction="none")
    np.testing.assert_allclose(probit, -scipy.stats.norm.logcdf(eta * [1, -1, 1]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [7, 3000])
def test_equal_to_pytorchs_own(torch, dtype, size):
    functional, dtype = torch.nn.functional, getattr(torch, dtype)
    torch.manual_seed(0)
    eta, log_sigma = (torch.randn(size, dtype=dtype, requires_grad=True) for _ in range(2))
    logits = torch.randn(size, 4, dtype=dtype, requires_grad=True)
    flips, labels, real = torch.randint(2, (size,)), torch.randint(4, (size,)), torch.randn(size, dtype=dtype)
    counts, soft = torch.poisson(torch.full((size,), 3.0, dtype=dtype)), torch.softmax(logits.detach() * 2, -1)
    pairs = [
        (th.loss("bernoulli")(flips, eta), functional.binary_cross_entropy_with_logits(eta, flips.to(dtype))),
        (th.loss("categorical")(labels, logits), functional.cross_entropy(logits, labels)),
        (th.loss("categorical")(soft, logits), functional.cross_entropy(logits, soft)),
        (
            th.loss("normal")(real, eta, log_sigma),
            functional.gaussian_nll_loss(eta, real, torch.exp(2 * log_sigma), full=True, eps=0),
        ),
    ]
    for y in (counts, counts + 0.5, counts * 1000):  # in the table of factorials, between its entries, and beyond it
        pairs.append((th.loss("poisson")(y, eta), functional.poisson_nll_loss(eta, y) + torch.lgamma(y + 1).mean()))
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, theirs)
        slopes = [
            torch.autograd.grad(value, [eta, log_sigma, logits], materialize_grads=True) for value in (ours, theirs)
        ]
        torch.testing.assert_close(*slopes)


EXTREMES = [
    # family, link, y, options, the loss and its slope at outputs of -1000 and 1000
    ("bernoulli", None, 1, {}, [1000, 0], [-1, 0]),
    ("bernoulli", None, 0, {}, [0, 1000], [0, 1]),
    ("binomial", None, 1, {"trials": 3}, [1000 - math.log(3), 2000 - math.log(3)], [-1, 2]),
    ("geometric", None, 2, {}, [1000, 2000], [-1, 2]),
    ("beta", None, 0.5, {}, [1000 - math.log(2)] * 2, [-1, 1]),
    ("beta_binomial", None, 0, {"trials": 1}, [0, 1000], [0, 1]),
    ("negative_binomial", None, 0, {}, [0, 1000], [0, 1]),
    ("negative_binomial", None, 2, {}, [2000, 1000], [-2, 1]),
    ("poisson", None, 2, {}, [2000 + math.log(2)], [-2]),
    ("poisson", None, 0, {}, [0], [0]),
    ("zero_inflated_poisson", None, 0, {}, [0], [0]),
    ("logistic", None, 0, {}, [1000, 1000], [-1, 1]),
    ("bernoulli", "probit", 1, {}, [-scipy.special.log_ndtr(-1000), 0], [-1000.001, 0]),
    ("bernoulli", "cloglog", 1, {}, [1000, 0], [-1, 0]),
]


@pytest.mark.parametrize(("name", "link", "y", "options", "values", "slopes"), EXTREMES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_outputs(torch, name, link, y, options, values, slopes, dtype):
    loss, outputs = th.loss(name, link=link), np.array([-1000, 1000][: len(values)], dtype=dtype)
    y = np.full(len(values), y)
    np.testing.assert_allclose(loss(y, outputs, reduction="none", **options), values, rtol=1e-6, atol=1e-6)
    eta = torch.tensor(outputs, requires_grad=True)
    rows = loss(y, eta, reduction="none", **options)
    rows.sum().backward()
    np.testing.assert_allclose(rows.detach(), values, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(eta.grad, slopes, rtol=1e-6, atol=1e-6)


def test_the_inverse_gaussian_loss_tends_to_levys():
    assert th.loss("inverse_gaussian")([0.4], 1000.0) == pytest.approx(-scipy.stats.levy.logpdf(0.4))


def test_single_precision_keeps_the_slope_at_a_huge_mean(torch):
    """The slope by log(mu) is size * (mu - y) / (mu + size), which tends to the size."""
    eta = torch.tensor([80.0], requires_grad=True)
    th.loss("negative_binomial")([2], eta, math.log(3)).backward()
    assert eta.grad.item() == pytest.approx(3)


@pytest.mark.parametrize(("name", "y", "slope", "curvature"), [("bernoulli", 1, -0.5, 0.25), ("logistic", 0, 0, 0.5)])
def test_derivatives_at_zero(torch, jax, name, y, slope, curvature):
    def loss(eta):
        return th.loss(name)(y, eta)

    for library, zero in ((torch.func, torch.tensor(0.0)), (jax, jax.numpy.zeros(()))):
        assert float(library.grad(loss)(zero)) == pytest.approx(slope)
        assert float(library.grad(library.grad(loss))(zero)) == pytest.approx(curvature)


@pytest.mark.parametrize("name", ["bernoulli", "poisson", "normal", "laplace", "gamma", "weibull", "negative_binomial"])
def test_jax_agrees_with_torch_under_jit(torch, jax, name):
    loss, outputs, truth, y, _ = problem(name)
    event = np.where((np.arange(6) % 2 == 0) & np.isfinite(truth.logsf(y)), 0, 1)
    tensors = [torch.tensor(o, requires_grad=True) for o in outputs]
    expected = loss(y, *tensors, event=event)
    function = jax.jit(jax.value_and_grad(lambda o, y: loss(y, *o, event=event)))
    value, slopes = function([jax.numpy.asarray(o) for o in outputs], jax.numpy.asarray(y))
    assert value.dtype == np.float32
    np.testing.assert_allclose(value, expected.item(), rtol=1e-5)
    np.testing.assert_allclose(slopes, np.array(torch.autograd.grad(expected, tensors)), rtol=1e-4, atol=1e-6)


def test_softmax_at_extreme_logits(torch, jax):
    logits, labels = np.array([[1000.0, 0, -1000], [0, 0, 0]]), np.array([2, 1])
    slopes = [[1, 0, -1], [1 / 3, -2 / 3, 1 / 3]]
    loss = th.loss("categorical")
    np.testing.assert_allclose(loss(labels, logits, reduction="none"), [2000, math.log(3)])
    for library, array in ((torch.func, torch.tensor), (jax, jax.numpy.asarray)):
        np.testing.assert_allclose(
            library.grad(lambda z: loss(labels, z, reduction="sum"))(array(logits)), slopes, 1e-6
        )


def test_dtype_device_and_transforms(torch):
    for name in ("bernoulli", "laplace"):
        loss = th.loss(name)
        for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            assert loss([0, 1], torch.ones(2, dtype=dtype), weights=[1, 2]).dtype == dtype
        assert loss([0, 1], torch.ones(2, device="meta")).device.type == "meta"
        y, eta = torch.tensor([0.0, 1.0]), torch.tensor([0.3, -0.4], requires_grad=True)
        loss(y, eta, reduction="sum").backward()
        torch.testing.assert_close(torch.func.vmap(torch.func.grad(lambda e, y, f=loss: f(y, e)))(eta, y), eta.grad)


@pytest.mark.parametrize("name", ["binomial", "cauchy", "gamma", "negative_binomial", "student_t"])
def test_torch_operations_alone_give_the_loss_under_vmap(torch, name):
    loss, outputs, truth, y, extra = problem(name)
    tensors = [torch.tensor(o, requires_grad=True) for o in outputs]
    each = torch.func.vmap(torch.func.grad_and_value(lambda o, y: loss(y, *o, **extra)))
    slopes, values = each(tensors, torch.tensor(y))
    np.testing.assert_allclose(values.detach(), -truth.logpdf(y), rtol=1e-10)
    torch.testing.assert_close(slopes, list(torch.autograd.grad(loss(y, *tensors, reduction="sum", **extra), tensors)))


def test_weights_are_frequencies(torch):
    y, eta, weights = np.array([0, 1, 3]), np.array([0.1, -0.3, 0.8]), np.array([2, 0, 3])
    for reduction in ("mean", "sum"):
        repeated = th.loss("poisson")(y.repeat(weights), eta.repeat(weights), reduction=reduction)
        assert th.loss("poisson")(y, eta, weights=weights, reduction=reduction) == pytest.approx(repeated)
    assert np.isfinite(th.loss("poisson")(y, np.array([0.1, 1000, 0.8]), weights=weights))


def test_priors_are_penalties():
    y, eta, w = np.array([0, 1, 1]), np.array([0.1, -0.3, 0.8]), np.array([0.5, -2.0])
    plain = th.loss("bernoulli")(y, eta, reduction="sum")
    lasso = th.loss("bernoulli", prior=th.dist("laplace", loc=0, scale=0.1))
    assert lasso(y, eta, coefficients=w) == pytest.approx((plain - scipy.stats.laplace.logpdf(w, 0, 0.1).sum()) / 3)
    assert lasso(y, eta, coefficients=[w[:1], w[1:]]) == pytest.approx(lasso(y, eta, coefficients=w))
    smooth = th.loss("bernoulli", prior={"p": th.dist("beta", a=2, b=3)})
    expected = th.loss("bernoulli")(y, 0.4, reduction="sum") - scipy.stats.beta.logpdf(scipy.special.expit(0.4), 2, 3)
    assert smooth(y, 0.4, reduction="sum") == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(lasso))(y, eta, coefficients=w) == lasso(y, eta, coefficients=w)


def test_own_family(torch):
    maxwell = th.family(
        "maxwell",
        density="sqrt(2/pi) * x**2 * exp(-x**2 / (2*a**2)) / a**3",
        support=(0, math.inf),
        params={"a": "positive"},
    )
    y, event, eta = np.array([0.5, 2.0]), [1, 0], torch.tensor([0.1, 0.3], dtype=torch.float64, requires_grad=True)
    truth = scipy.stats.maxwell(scale=np.exp([0.1, 0.3]))
    rows = th.loss(maxwell)(y, eta, event=event, reduction="none").detach()
    np.testing.assert_allclose(rows, -np.where(event, truth.logpdf(y), truth.logsf(y)), rtol=1e-8)
    assert torch.autograd.gradcheck(lambda e: th.loss(maxwell)(y, e, event=event), [eta])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: th.loss("bernoulli")([-1, 1], np.zeros(2)), "from 0 to 1, but one value is -1"),
        (lambda: th.loss("bernoulli")([0, math.nan], np.zeros(2)), "not missing"),
        (lambda: th.loss("gamma")([0, 1], np.zeros(2)), "positive"),
        (lambda: th.loss("normal")(np.zeros(3), np.zeros((3, 1))), r"shape \(3, 1\)"),
        (lambda: th.loss("normal")(["a"], np.zeros(1)), "array of numbers"),
        (lambda: th.loss("normal")([1], 0, 0, 0), "outputs"),
        (lambda: th.loss("normal")([1], 0, reduction="avg"), "reduction"),
        (lambda: th.loss("normal")([1], 0, weights=[-1]), "weights must be at least 0"),
        (lambda: th.loss("normal")([], np.zeros(0)), "no rows"),
        (lambda: th.loss("binomial")([1], 0), "needs trials"),
        (lambda: th.loss("binomial")([4], 0, trials=3), "trials - y"),
        (lambda: th.loss("categorical")([3], np.zeros((1, 3))), "from 0 to 2"),
        (lambda: th.loss("categorical")([0.5], np.zeros((1, 3))), "whole class numbers"),
        (lambda: th.loss("normal", prior=th.dist("normal", mu=0, sigma=1))([1], 0), "coefficients"),
        (lambda: th.loss("normal", fixed={"sigma": -1}), "positive"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(th.DataError, match=message):
        call()


def test_needs_no_framework():
    code = "import sys, thetahat as th; th.loss('normal')([1.0], 0.0); assert not {'torch', 'jax'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_gradient_descent_reaches_the_regression_coefficients():
    found = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gradient_descent.py"))
    np.testing.assert_allclose(found["trained"], list(found["fit"].params.values()), atol=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
def test_a_missing_target_is_refused_unless_it_has_no_weight(library, reduction):
    mu, loss = pytest.importorskip(library).asarray([1.0, 2.0]), th.loss("normal")
    with pytest.raises(th.DataError, match="masked_invalid"):
        loss([1.0, math.nan], mu, reduction=reduction)
    for y, weights in (([1.0, math.nan], [1, 0]), (np.ma.masked_invalid([1.0, math.nan]), None)):
        assert float(loss(y, mu, weights=weights, reduction=reduction).sum()) == pytest.approx(
            math.log(2 * math.pi) / 2
        )
    assert math.isnan(loss([1.0, 2.0], mu * math.nan, reduction=reduction).sum())  # the model's own fault
