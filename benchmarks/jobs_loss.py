"""Losses beside each library's own, forward and with their gradients, and the time that derivations take."""

import functools

import numpy as np
from harness import Job
from scipy import special

import thetahat as th


def _torch_losses(size):
    """(name, our loss, PyTorch's, the model's outputs, the constant that PyTorch leaves out, the target)."""
    import torch
    from torch import distributions
    from torch.nn import functional

    torch.manual_seed(0)
    eta, second = (torch.randn(size, requires_grad=True) for _ in range(2))
    flips, counts, real = torch.rand(size).round(), torch.poisson(torch.full((size,), 3.0)), torch.randn(size)
    weights, times = torch.rand(size), torch.rand(size) + 0.1

    def ours(name, y, *outputs, **options):
        return functools.partial(th.loss(name), y, *outputs, **options)

    def logistic(**options):
        return functional.binary_cross_entropy_with_logits(eta, flips, **options)

    def normal():
        return functional.gaussian_nll_loss(eta, real, torch.exp(2 * second), full=True)

    def poisson():
        return functional.poisson_nll_loss(eta, counts)

    def log_factorial():
        return torch.lgamma(counts + 1).mean()

    def gamma():
        return -distributions.Gamma(second.exp(), (second - eta).exp()).log_prob(times).mean()

    def negative_binomial():
        return -distributions.NegativeBinomial(second.exp(), logits=eta - second).log_prob(counts).mean()

    def censored():
        power = (second / 4).exp() * (times.log() - eta)
        return (power.exp() - flips * (second / 4 + power - times.log())).mean()

    yield "bernoulli", ours("bernoulli", flips, eta), logistic, [eta], 0, 0.5
    for classes in (10, 100):
        logits = torch.randn(size // classes, classes, requires_grad=True)
        labels = torch.randint(classes, logits.shape[:1])
        theirs = functools.partial(functional.cross_entropy, logits, labels)
        yield f"categorical of {classes} classes", ours("categorical", labels, logits), theirs, [logits], 0, 0.5
    both, of_counts = [eta, second], ours("poisson", counts, eta)
    yield "normal", ours("normal", real, *both), normal, both, 0, 0.5
    yield "poisson, PyTorch's without log y!", of_counts, poisson, [eta], float(log_factorial()), 0.5
    yield "poisson", of_counts, lambda: poisson() + log_factorial(), [eta], 0, None
    yield "gamma", ours("gamma", times, *both), gamma, both, 0, None
    yield "negative_binomial", ours("negative_binomial", counts, *both), negative_binomial, both, 0, None
    weighted = ours("bernoulli", flips, eta, weights=weights, reduction="sum")
    yield "weighted bernoulli", weighted, lambda: logistic(weight=weights, reduction="sum"), [eta], 0, None
    weibull = th.loss("weibull")
    yield "censored weibull", lambda: weibull(times, eta, second / 4, event=flips), censored, both, 0, None


def _value(loss, constant=0.0):
    return loss().item() + constant


def _gradient(loss, outputs):
    import torch

    return torch.autograd.grad(loss(), outputs)[0].reshape(-1)[:10].numpy()


def _in_torch(size, with_targets):
    for name, ours, theirs, outputs, constant, target in _torch_losses(size):
        has_forward, target = target or name == "poisson", target if with_targets else None
        if size > 1_000_000 and not target:  # the others would take a minute
            continue
        if has_forward:
            forward = {"PyTorch": functools.partial(_value, theirs, constant)}
            yield Job(f"loss {name}, {size:,} outputs", functools.partial(_value, ours), forward, target)
        backward = {"PyTorch": functools.partial(_gradient, theirs, outputs)}
        title = f"loss {name}, with gradient, {size:,} outputs"
        yield Job(title, functools.partial(_gradient, ours, outputs), backward, target)


def _in_numpy_and_jax(size):
    rng = np.random.default_rng(0)
    eta, flips, counts = rng.normal(size=size), rng.random(size).round(), rng.poisson(3, size).astype(float)
    logits, labels = rng.normal(size=(size // 10, 10)), rng.integers(10, size=size // 10)
    for name, y, output, theirs in (
        ("bernoulli", flips, eta, lambda: (np.logaddexp(0, eta) - flips * eta).mean()),
        ("poisson", counts, eta, lambda: (np.exp(eta) - counts * eta + special.gammaln(counts + 1)).mean()),
        ("categorical", labels, logits, lambda: -special.log_softmax(logits, 1)[np.arange(len(labels)), labels].mean()),
    ):
        ours = functools.partial(th.loss(name), y, output)
        yield Job(f"loss {name} in NumPy, {size:,} outputs", ours, {"NumPy and SciPy": theirs})

    import jax

    def step(loss):
        slope, arrays = jax.jit(jax.grad(loss, 1)), (jax.numpy.asarray(flips), jax.numpy.asarray(eta))
        return lambda: np.asarray(slope(*arrays))[:10]

    by_hand = {"JAX": step(lambda y, logits: (jax.nn.softplus(logits) - y * logits).mean())}
    yield Job(f"loss bernoulli in JAX, gradient under jit, {size:,} outputs", step(th.loss("bernoulli")), by_hand)


def _derivations():
    from sympy.core.cache import clear_cache

    def afresh(call, *args, **options):
        return lambda: (clear_cache(), call(*args, **options))

    for name in ("bernoulli", "normal", "uniform", "gamma", "weibull", "gev", "categorical", "multivariate_normal"):
        yield Job(f"derive {name}", afresh(th.derive, name))
    yield Job("derive bernoulli with a beta prior", afresh(th.derive, "bernoulli", prior="beta"))
    yield Job("derive the loss of poisson", afresh(th.derive, "poisson", conditional=True))
    yield Job("assess var(x)", afresh(th.derive("normal").assess, "var(x)", "sigma**2"))
    yield Job("best multiple of max(x)", afresh(th.derive("uniform", fixed={"low": 0}).best_multiple, "max(x)"))


def jobs(scale: float = 1.0):
    size = max(int(1_000_000 * scale), 1000)
    yield from _in_torch(size, with_targets=True)
    yield from _in_numpy_and_jax(size)
    if scale == 1:
        yield from _in_torch(1000, with_targets=False)
        yield from _derivations()
