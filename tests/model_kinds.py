"""One of every kind of model, each with the law that SciPy gives it. A new kind is one entry in KINDS."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import special, stats

import thetahat as th

N = 48
LIMIT, FLOOR = 3.0, 1.5  # above which y is censored, and below which it is truncated
LABELS, PAIR, SHARES = list("pqr"), ["y", "x"], ["a", "b", "c"]


def _frame():
    rng = np.random.default_rng(4)
    x = rng.normal(size=N)
    frame = pd.DataFrame({"x": x, "y": 2 + 0.4 * x + rng.gumbel(size=N), "count": rng.poisson(np.exp(1 + 0.3 * x))})
    frame["yes"] = 1 * (rng.logistic(size=N) < x)
    frame["label"] = rng.choice(LABELS, N)
    frame[SHARES] = rng.dirichlet([2, 3, 5], N)
    frame["w"], frame["firm"] = rng.integers(0, 4, N), np.arange(N) % 7
    return frame


FRAME = _frame()
OWN_GUMBEL = th.family(
    "own",
    "exp(-(x - loc) / scale - exp(-(x - loc) / scale)) / scale",
    params={"loc": "real", "scale": "positive"},
    cdf="exp(-exp(-(x - loc) / scale))",
)


@dataclass(frozen=True, eq=False)
class Kind:
    """`call` takes the kind, a frame and the options of `th.regress`, in which columns are named.

    `law` takes a frame and the parameters in the order of `fit.names`. `twin` names the kind that this one must equal.
    `traits` are the words by which the harness's tables speak of several kinds.
    """

    call: Callable
    response: str | list[str]
    family: object
    law: Callable
    traits: frozenset[str]
    formula: str = "1"
    formulas: dict | None = None
    twin: str | None = None

    def given(self, frame):
        """The frame as this kind takes it."""
        return dd.from_pandas(frame, npartitions=3, sort=False) if "dask" in self.traits else frame

    def fit(self, frame=FRAME, **options):
        return self.call(self, self.given(frame), **options)

    def row_logliks(self, frame, values):
        law = self.law(frame, *values)
        return (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(frame[self.response].to_numpy())


def by_fit(kind, data, event=None, weights=None, **options):
    x = data[kind.response] if event is None else th.Censored.right(data[kind.response], data[event])
    return th.fit(x, kind.family, weights=None if weights is None else data[weights], **options)


def by_formula(kind, data, **options):
    return th.regress(f"{kind.response} ~ {kind.formula}", data, kind.family, formulas=kind.formulas, **options)


def by_matrix(kind, data, event=None, weights=None, **options):
    columns = {key: data[name] for key, name in {"event": event, "weights": weights}.items() if name}
    return th.regress_xy(data[["x"]], data[kind.response], kind.family, names=["x"], **columns, **options)


def by_function(kind, data, **options):
    y = data[kind.response].to_numpy()

    def loglik(loc, scale):
        return -(y - loc) / scale - np.exp(-(y - loc) / scale) - np.log(scale)

    return th.maximize(loglik, {"loc": 1, "scale": 2}, bounds={"scale": (0.01, None)}, **options)


class Labels:
    def __init__(self, chances):
        self.chances = np.asarray(chances)

    def logpmf(self, labels):
        return np.log((self.chances * (labels[:, None] == np.array(LABELS))).sum(axis=1))

    def mean(self):
        return self.chances


class Shares:
    def __init__(self, frame, *alpha):
        self.logpdf = lambda table: stats.dirichlet.logpdf(table.T, alpha)


def softmax(frame, *coefficients):
    predictors = np.c_[np.ones(len(frame)), frame.x] @ np.reshape([0, 0, *coefficients], (3, 2)).T
    return Labels(special.softmax(predictors, axis=1))


def binormal(frame, first, second, variance, between, other_variance):
    return stats.multivariate_normal([first, second], [[variance, between], [between, other_variance]])


def sample(response, family, law, *traits):
    return Kind(by_fit, response, family, law, frozenset({"sample", *traits}))


def regression(response, family, law, *traits, formulas=None):
    return Kind(by_formula, response, family, law, frozenset({"regression", *traits}), "x", formulas)


KINDS = {
    "sample": sample("y", "gumbel", lambda d, loc, scale: stats.gumbel_r(loc, scale)),
    "counts": sample("count", "poisson", lambda d, mu: stats.poisson(mu), "counts"),
    "corner": sample("y", "laplace", lambda d, loc, scale: stats.laplace(loc, scale), "corner"),
    "labels": sample("label", "categorical", lambda d, p, q, _: Labels([p, q, 1 - p - q]), "labels", "categorical"),
    "vectors": sample(PAIR, "multivariate_normal", binormal, "vectors"),
    "shares": sample(SHARES, "dirichlet", Shares, "vectors"),
    "regression": regression("y", "gumbel", lambda d, a, b, scale: stats.gumbel_r(a + b * d.x, scale)),
    "least squares": regression("y", "normal", lambda d, a, b, sigma: stats.norm(a + b * d.x, sigma)),
    "two formulas": regression(
        "y", "normal", lambda d, a, b, c, e: stats.norm(a + b * d.x, np.exp(c + e * d.x)), formulas={"sigma": "~ x"}
    ),
    "count regression": regression("count", "poisson", lambda d, a, b: stats.poisson(np.exp(a + b * d.x)), "counts"),
    "logistic": regression("yes", "bernoulli", lambda d, a, b: stats.bernoulli(special.expit(a + b * d.x)), "binary"),
    "softmax": regression("label", "categorical", softmax, "labels"),
    "median": regression("y", "laplace", lambda d, a, b, scale: stats.laplace(a + b * d.x, scale), "corner"),
}


def twin(name, *traits, **changes):
    """The same model, reached another way."""
    kind = KINDS[name]
    return replace(kind, **{"twin": name, "traits": kind.traits | set(traits), **changes})


KINDS |= {
    "own": twin("sample", family=OWN_GUMBEL),
    "scipy": twin("sample", "numerical", family=stats.gumbel_r),
    "scipy counts": twin("counts", "numerical", family=stats.poisson),
    "function": twin("sample", call=by_function, traits=frozenset({"function", "numerical"})),
    "intercept": twin("sample", call=by_formula, traits=frozenset({"regression"})),
    "matrix": twin("regression", call=by_matrix),
    "own regression": twin("regression", family=OWN_GUMBEL),
    "scipy regression": twin("regression", family=stats.gumbel_r),
    "newer scipy": twin("least squares", family=stats.Normal),
    **{
        f"dask {name}": twin(name, "dask")
        for name in ("sample", "counts", "labels", "vectors", "regression", "softmax")
    },
    **{f"dask {name}": twin(name, "dask") for name in ("corner", "shares", "median")},
    "dask scipy": twin("sample", "dask", family=stats.gumbel_r),
}
