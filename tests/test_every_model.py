"""Every feature against every kind of model in tests/model_kinds.py. A new feature is one function here.

A cell is tested, or is in MEANINGLESS with the reason, or is in REFUSED and must raise a DataError that says so.
A feature checks itself against SciPy's law for the kind. Any numbers that it returns must equal those of the twin.
"""

import functools
import itertools
import pickle
import tempfile
import warnings
from pathlib import Path

import dask
import matplotlib.pyplot as plt
import numpy as np
import pytest
from model_kinds import FLOOR, FRAME, KINDS, LABELS, LIMIT, N
from numpy.testing import assert_allclose
from scipy import stats

import thetahat as th
from thetahat.kernels.tiers import compiling

REPS = 40
FEATURES = {}
TRAITS = set().union(*(kind.traits for kind in KINDS.values()))

# Features, the kinds or traits, and why the two have nothing to do with each other.
MEANINGLESS = [
    ("weights missing censoring truncation", "function", "they are terms of the user's own function"),
    ("bootstrap resampling gof bias information", "function", "a bare function has no law to draw from, and no rows"),
    ("quantile groups study saved_rows", "function", "a bare function has no law to draw from, and no rows"),
    ("censoring truncation quantile gof", "labels, vectors", "these need values that have an order"),
    ("censoring truncation quantile", "binary", "a response of two values has no tails"),
    ("residuals", "softmax, dask softmax", "labels cannot be subtracted"),
    ("residuals predictions", "sample, function", "with no covariates, fit.distribution describes every row"),
    ("groups", "regression", "a regression takes its groups in the formula"),
    ("study", "dask", "a study draws its own data"),
    ("information", "categorical", "the probabilities sum to 1, so they have no information matrix"),
]
# Features, the kinds or traits, and the words of the refusal. Each line is work still to do.
REFUSED = [
    ("every", "dask corner, dask median", "median"),
    ("every", "dask shares", "takes no Dask data"),
    ("every", "dask scipy", "SciPy distribution needs the rows"),
    ("robust clusters", "corner", "on a corner"),
    ("censoring truncation prior", "median", "least absolute error"),
    ("clusters", "categorical", "keeps only its counts"),
    ("groups", "dask labels, dask vectors", "for each group needs the rows"),
    (
        "bootstrap resampling bias gof residuals saved_rows",
        "dask sample, dask counts, dask vectors, dask regression, dask softmax",
        "needs the rows themselves",
    ),
    ("information", "dask sample, dask counts, dask regression, dask softmax", "needs the rows themselves"),
]


def entry(table, feature, name):
    """The last column of the first line that covers a cell. A word is a trait if it can be, and else a kind."""
    for features, kinds, text in table:
        words = set(kinds.split(", "))
        if {feature, "every"} & set(features.split()) and (name in words - TRAITS or KINDS[name].traits & words):
            return text
    return None


def feature(check):
    FEATURES[check.__name__] = functools.cache(check)
    return check


@functools.cache
def fitted(kind):
    return kind.fit()


def estimates_of(fit):
    """In the order of `fit.names`, with any fixed values in their places."""
    return fit.estimates.values[0]


def errors_of(fit):
    return np.sqrt(fit.cov.diagonal())


def first_of(kind):
    """The name, estimate and standard error of the parameter that the features ask about."""
    fit = fitted(kind)
    return fit.names[0], estimates_of(fit)[0], errors_of(fit)[0]


def best_cov(kind, fit):
    """The covariance that depends on the most: the sandwich, where there is one."""
    return fit.cov if "corner" in kind.traits else fit.robust_cov()


def first_interval(kind, **options):
    (interval,) = fitted(kind).ci(names=first_of(kind)[0], **options).values()
    return np.ravel(interval)


def moves(fit, size):
    """A step along each free parameter. The last of some labels' probabilities follows from the others."""
    return size * np.eye(len(estimates_of(fit)))[fit.model.estimated[: fit.model.degrees_of_freedom]]


def assert_maximum(fit, row_logliks, log_prior=lambda values: 0):
    """Check the fit against a likelihood that is written here, and return its numbers."""
    values = estimates_of(fit)
    assert fit.loglik == pytest.approx(row_logliks(values).sum(), abs=1e-8)
    for step in (*moves(fit, 1e-5), *moves(fit, -1e-5)):
        assert row_logliks(values + step).sum() + log_prior(values + step) <= fit.loglik + log_prior(values) + 1e-11
    return [*values, fit.loglik]


@functools.cache
def sandwich_parts(kind):
    """The inverse of the observed information and the rows' scores, by differences of SciPy's log-density."""
    fit, step = fitted(kind), min(1e-3 * errors_of(fitted(kind)).min(), 1e-3)

    def scores(values):
        pairs = (
            (kind.row_logliks(FRAME, values + move), kind.row_logliks(FRAME, values - move))
            for move in moves(fit, step)
        )
        return np.column_stack([(up - down) / (2 * step) for up, down in pairs])

    values = estimates_of(fit)
    hessian = [(scores(values + move) - scores(values - move)).sum(axis=0) / (2 * step) for move in moves(fit, step)]
    return np.linalg.inv(-np.array(hessian)), scores(values)


def assert_covariance(found, expected):
    spread = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(found[: len(expected), : len(expected)] / spread, expected / spread, atol=1e-5)
    return found


def assert_near_wald(kind, interval):
    _, estimate, se = first_of(kind)
    assert 0.8 < (estimate - interval[0]) / se < 4
    assert 0.8 < (interval[1] - estimate) / se < 4


@feature
def estimates(kind):
    return assert_maximum(fitted(kind), functools.partial(kind.row_logliks, FRAME))


@feature
def weights(kind):
    weighted, repeated = kind.fit(weights="w"), kind.fit(FRAME.loc[FRAME.index.repeat(FRAME.w)].reset_index())
    assert weighted.n == repeated.n
    assert_maximum(weighted, lambda values: FRAME.w * kind.row_logliks(FRAME, values))
    assert_allclose(errors_of(weighted), errors_of(repeated), rtol=1e-5)
    assert_allclose(best_cov(kind, weighted), best_cov(kind, repeated), rtol=1e-4, atol=1e-9)
    return best_cov(kind, weighted)


@feature
def missing(kind):
    lacking = FRAME.index % 9 == 2
    column = np.ravel(kind.response)[0]
    with warnings.catch_warnings(record=True, action="always", category=th.MissingDataWarning) as caught:
        fit = kind.fit(FRAME.assign(**{column: FRAME[column].mask(lacking)}))
    assert [one.category for one in caught] == [th.MissingDataWarning]
    assert fit.n_missing == lacking.sum()
    return assert_maximum(fit, functools.partial(kind.row_logliks, FRAME[~lacking]))


@feature
def censoring(kind):
    y = FRAME[kind.response]
    frame = FRAME.assign(**{kind.response: np.minimum(y, LIMIT), "ended": y <= LIMIT})

    def row_logliks(values):
        return np.where(frame.ended, kind.row_logliks(frame, values), kind.law(frame, *values).logsf(LIMIT))

    fit = kind.fit(frame, event="ended")
    return [*assert_maximum(fit, row_logliks), *best_cov(kind, fit).ravel()]


@feature
def truncation(kind):
    frame = FRAME[FRAME[kind.response] > FLOOR].reset_index()
    fit = kind.fit(frame, truncation=(FLOOR, None))
    found = assert_maximum(fit, lambda values: kind.row_logliks(frame, values) - kind.law(frame, *values).logsf(FLOOR))
    return [*found, *best_cov(kind, fit).ravel()]


@feature
def fixed(kind):
    name, estimate, se = first_of(kind)
    fit = kind.fit(fixed={name: estimate + se})
    assert name not in fit.names
    assert estimates_of(fit)[0] == pytest.approx(estimate + se)
    assert fit.aic == pytest.approx(fitted(kind).aic - 2 + 2 * (fitted(kind).loglik - fit.loglik))
    return [*assert_maximum(fit, functools.partial(kind.row_logliks, FRAME)), *best_cov(kind, fit).ravel()]


@feature
def prior(kind):
    name, estimate, se = first_of(kind)
    theirs = stats.norm(estimate - se, se)
    fit = kind.fit(prior={name: th.dist("normal", mu=estimate - se, sigma=se)})
    assert fit.method == "map"
    assert_allclose(estimates_of(kind.fit(prior={name: theirs})), estimates_of(fit))
    return assert_maximum(fit, functools.partial(kind.row_logliks, FRAME), lambda values: theirs.logpdf(values[0]))


@feature
def wald(kind):
    """A narrow interval is the same on any scale."""
    width = np.ptp(first_interval(kind, level=0.01, method="wald"))
    assert width == pytest.approx(2 * stats.norm.ppf(0.505) * first_of(kind)[2], rel=1e-4)
    if "corner" in kind.traits:  # the curvature is hidden, and its expectation stands in
        columns = np.c_[np.ones(N), FRAME.x][:, : len(fitted(kind).names) - 1]
        return assert_covariance(
            fitted(kind).cov, np.linalg.inv(columns.T @ columns) * fitted(kind).params["scale"] ** 2
        )
    return assert_covariance(fitted(kind).cov, sandwich_parts(kind)[0])


@feature
def profile(kind):
    interval = first_interval(kind, method="profile")
    for end in interval:
        drop = fitted(kind).loglik - kind.fit(fixed={first_of(kind)[0]: end}).loglik
        assert 2 * drop == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)
    return interval


@feature
def default_interval(kind):
    assert_near_wald(kind, first_interval(kind))


@feature
def bootstrap(kind):
    assert_near_wald(kind, first_interval(kind, method="bootstrap", reps=REPS))


@feature
def resampling(kind):
    assert_near_wald(kind, first_interval(kind, method="bootstrap", resample=True, reps=REPS))


@feature
def quantile(kind):
    fit, row = fitted(kind), FRAME[:1]
    found = fit.quantile(0.7, method="wald", **({"at": row[["x"]]} if "regression" in kind.traits else {}))
    assert found.value == pytest.approx(np.ravel(kind.law(row, *estimates_of(fit)).ppf(0.7))[0])
    assert found.low <= found.value <= found.high
    return [found.value]


@feature
def robust(kind):
    found = fitted(kind).robust_cov()
    bread, scores = sandwich_parts(kind)
    return assert_covariance(found, bread @ scores.T @ scores @ bread)


@feature
def clusters(kind):
    found = fitted(kind).robust_cov(kind.given(FRAME).firm)
    bread, scores = sandwich_parts(kind)
    same_firm = np.equal.outer(*[FRAME.firm.to_numpy()] * 2)
    return assert_covariance(found, bread @ scores.T @ same_firm @ scores @ bread * 7 / 6)


@feature
def ratio_test(kind):
    name, estimate, se = first_of(kind)
    smaller = kind.fit(fixed={name: estimate + 1.5 * se})
    test = th.lr_test(smaller, fitted(kind))
    assert (test.df, test.statistic) == (1, pytest.approx(2 * (fitted(kind).loglik - smaller.loglik)))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 1), rel=0.5)


@feature
def bias(kind):
    _, estimate, se = first_of(kind)
    corrected = np.ravel(next(iter(fitted(kind).bias_corrected(method="bootstrap", reps=REPS).values())))[0]
    assert abs(corrected - estimate) < se


@feature
def information(kind):
    """It is simulated where there is no formula."""
    found = fitted(kind).information()
    assert_allclose(np.linalg.inv(found).diagonal(), errors_of(fitted(kind)) ** 2, rtol=0.7)
    if kind.twin:
        rtol = 1e-2 if "numerical" in kind.traits else 1e-5
        assert_allclose(found, fitted(KINDS[kind.twin]).information(), rtol, atol=1e-9)


@feature
def gof(kind):
    fit = fitted(kind)
    test = fit.gof("ks", reps=REPS)
    assert 0 < test.pvalue <= 1
    if not kind.traits & {"counts", "binary"}:
        shares = kind.law(FRAME, *estimates_of(fit)).cdf(FRAME[kind.response])
        assert test.statistic == pytest.approx(stats.kstest(shares, "uniform").statistic)
    return [test.statistic]


@feature
def predictions(kind):
    fit, new = fitted(kind), FRAME[["x"]][:5]
    assert_allclose(fit.predict(new), kind.law(new, *estimates_of(fit)).mean())
    return fit.predict(new)


@feature
def residuals(kind):
    fit = fitted(kind)
    law = kind.law(FRAME, *estimates_of(fit))
    assert_allclose(fit.residuals("pearson"), (FRAME[kind.response] - law.mean()) / law.std(), atol=1e-9)
    if not kind.traits & {"counts", "binary"}:
        assert_allclose(fit.residuals("quantile"), stats.norm.ppf(law.cdf(FRAME[kind.response])), atol=1e-9)
    return fit.residuals("quantile")


@feature
def groups(kind):
    """A group of one."""
    fit, data = fitted(kind), kind.given(FRAME.assign(group="all"))
    table = th.fit_groups(data[kind.response], kind.family, data.group)
    assert_allclose([table[name][0] for name in fit.names], estimates_of(fit), rtol=1e-6)
    assert_allclose([table[f"{name}_se"][0] for name in fit.names], errors_of(fit), rtol=1e-5)
    assert table["loglik"][0] == pytest.approx(fit.loglik)


@feature
def study(kind):
    fit, (name, _, se) = fitted(kind), first_of(kind)
    truth, n = None, N
    if "regression" in kind.traits:
        classes = {"classes": LABELS} if "labels" in kind.traits else {}
        params = dict(zip(fit.names, estimates_of(fit), strict=True))
        formula = f"y ~ {kind.formula}"
        truth = th.design(formula, FRAME[["x"]], kind.family, formulas=kind.formulas, params=params, **classes)
    if "vectors" in kind.traits:  # a study knows components only by position
        name = f"{name.partition('[')[0]}[0]"
    found = th.study(truth or fit.distribution, name, n, reps=REPS, interval_reps=0)
    assert found["variance"][0] == pytest.approx(se**2, rel=0.7)


@feature
def plots(kind):
    figure = fitted(kind).plot()
    assert all(axes.has_data() for axes in figure.axes if axes.axison)
    plt.close(figure)


@feature
def summary(kind):
    fit = fitted(kind)
    assert all(name in str(fit) for name in fit.names)
    assert fit.to_dict()["loglik"] == fit.loglik


def reopened(fit, **options):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit.json"), **options)
        return th.load(Path(folder, "fit.json"))


@feature
def saving(kind):
    fit = fitted(kind)
    for copy in (reopened(fit), *(() if "function" in kind.traits else [pickle.loads(pickle.dumps(fit))])):
        assert (copy.names, copy.loglik) == (fit.names, fit.loglik)
        assert_allclose(estimates_of(copy), estimates_of(fit))
        assert_allclose(copy.cov, fit.cov)


@feature
def saved_rows(kind):
    fit = fitted(kind)
    assert_allclose(best_cov(kind, reopened(fit, data=True)), best_cov(kind, fit), rtol=1e-6, atol=1e-12)


@pytest.fixture(autouse=True)
def uncompiled():
    """Seeded work would compile a kernel for every cell. tests/test_kernels.py holds the two tiers equal."""
    plt.switch_backend("Agg")
    with compiling("never"), dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize(
    ("name", "check"), [cell for cell in itertools.product(KINDS, FEATURES) if not entry(MEANINGLESS, *cell[::-1])]
)
def test_cell(name, check):
    kind, run = KINDS[name], FEATURES[check]
    if refusal := entry(REFUSED, check, name):
        with pytest.raises(th.DataError, match=refusal):
            run(kind)
    elif (found := run(kind)) is not None and kind.twin and not entry(MEANINGLESS, check, kind.twin):
        assert_allclose(found, run(KINDS[kind.twin]), rtol=1e-4, atol=1e-7)


def test_the_tables_name_only_what_exists():
    for features, kinds, _ in MEANINGLESS + REFUSED:
        assert set(features.split()) <= {*FEATURES, "every"}
        assert set(kinds.split(", ")) <= {*KINDS, *TRAITS}
