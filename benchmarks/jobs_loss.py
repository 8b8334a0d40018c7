"""Losses beside PyTorch's own, forward and with their gradients, and the time that derivations take."""

import functools

from harness import Job

import thetahat as th


def _losses(size):
    """(name, our loss, PyTorch's, the model's outputs, the constant that PyTorch leaves out), each on new data."""
    import torch
    from torch.nn import functional

    torch.manual_seed(0)
    eta, log_sigma = (torch.randn(size, requires_grad=True) for _ in range(2))
    logits, labels = torch.randn(size // 10, 10, requires_grad=True), torch.randint(10, (size // 10,))
    flips, counts, real = torch.rand(size).round(), torch.poisson(torch.full((size,), 3.0)), torch.randn(size)

    def gaussian():
        return functional.gaussian_nll_loss(eta, real, torch.exp(2 * log_sigma), full=True)

    for name, y, outputs, theirs, constant in (
        ("bernoulli", flips, [eta], lambda: functional.binary_cross_entropy_with_logits(eta, flips), 0),
        ("categorical", labels, [logits], lambda: functional.cross_entropy(logits, labels), 0),
        ("normal", real, [eta, log_sigma], gaussian, 0),
        ("poisson", counts, [eta], lambda: functional.poisson_nll_loss(eta, counts), torch.lgamma(counts + 1).mean()),
    ):
        yield name, functools.partial(th.loss(name), y, *outputs), theirs, outputs, float(constant)


def _value(loss, constant=0.0):
    return loss().item() + constant


def _gradient(loss, outputs):
    import torch

    return torch.autograd.grad(loss(), outputs)[0].reshape(-1)[:10].numpy()


def _derive(name):
    from sympy.core.cache import clear_cache

    clear_cache()
    return len(th.derive(name).steps)


def jobs(scale: float = 1.0):
    for size, target in ((1000, None), (max(int(1_000_000 * scale), 1000), 0.5)):
        for name, ours, theirs, outputs, constant in _losses(size):
            forward = {"torch": functools.partial(_value, theirs, constant)}
            yield Job(f"loss {name}, {size:,} outputs", functools.partial(_value, ours), forward, target)
            backward = {"torch": functools.partial(_gradient, theirs, outputs)}
            title = f"loss {name} and gradient, {size:,} outputs"
            yield Job(title, functools.partial(_gradient, ours, outputs), backward, target)
    for name in ("bernoulli", "normal", "uniform", "gamma", "weibull", "gev", "categorical", "multivariate_normal"):
        yield Job(f"derive {name}", functools.partial(_derive, name))
    work = th.derive("normal")
    yield Job("assess var(x)", lambda: work.assess("var(x)", target="sigma**2").at(n=5, sigma=1)["mse"])
