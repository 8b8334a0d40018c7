"""The one result type. It holds a model and its maximum, and hands each question to the layer that answers it."""

import functools
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.errors import DataError, check_options, missing_notes, some
from thetahat.fitting.fitted_distribution import of_sample
from thetahat.fitting.kept import Kept
from thetahat.inputs.account import Account
from thetahat.inputs.pairing import Indexes
from thetahat.likelihood.model import Model
from thetahat.report.values import jsonable
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.failures import failure
from thetahat.solve.search import peaks

if TYPE_CHECKING:
    from thetahat.fitting.uncertainty import Estimate, Intervals
    from thetahat.inference.curves import Profile, Region
    from thetahat.inference.goodness import GoodnessOfFit

FORMAT = 1  # of `to_dict`
_BOOTSTRAP = ("reps", "seed", "resample", "executor")


def _about_rows(at: Any) -> tuple[str, ...]:
    """The options that describe the covariates in `at`."""
    return () if at is None else ("offset", "trials")


class Fit:
    """A fitted model.

    params, se: dicts by name, of the free parameters on their natural scale. A parameter on an edge has se NaN.
    loglik: with all constants and without any prior.
    status: "interior", or "boundary" if an estimate is on an edge of its range.
    n, n_missing: the observations used, with weights counted, and the rows left out.
    method: "mle", "map", or the method asked for.
    """

    _behind: Callable[[], tuple[Model, Estimates]]
    _indexes: Indexes | None = None

    def __new__(cls, *args: Any, **options: Any) -> "Fit":
        if not (args or options):  # which is how a pickle of 0.2.0 begins
            raise DataError("This fit was pickled by thetahat 0.2.0. Open the file with th.load(path).")
        return object.__new__(cls)

    def __init__(self, model: Model, found: Estimates, account: Account | None = None, method: str = "mle") -> None:
        self.model, self.estimates, self.account = model, found, account
        self.n_missing = account.n_missing if account else 0
        self.method = "map" if model.priors and method == "mle" else method
        self.family = model.title
        self.params = model.pack(found.values[0])
        self.se = model.pack(found.se[0])
        self.loglik = float(found.loglik[0])
        self.status: str = found.status[0]
        n = float(model.n[0])
        self.n = int(n) if n.is_integer() else n

    @classmethod
    def deferred(cls, behind: Callable[[], tuple[Model, Estimates]], *fields: Any) -> "Fit":
        """A fit of whole data by maximum likelihood, whose model and estimates are built if a question needs them."""
        fit = object.__new__(cls)
        fit.family, fit.params, fit.se, fit.loglik, fit.status, fit.n, fit._indexes = fields
        fit._behind, fit._degrees, fit.n_missing, fit.method = behind, len(fit.params), 0, "mle"
        return fit

    @functools.cached_property
    def model(self) -> Model:
        model, self.estimates = self._behind()
        return model

    @functools.cached_property
    def estimates(self) -> Estimates:
        self.model, found = self._behind()
        return found

    @functools.cached_property
    def account(self) -> Account | None:
        """What became of the rows that were given. A fit of a bare function has none."""
        if not self.model.has_sample:
            return None
        used = getattr(getattr(self.model, "setting", None), "used_rows", None)
        return Account.of(self.model.sample, n_missing=self.n_missing, used=used, indexes=self._indexes or {})

    @functools.cached_property
    def kept(self) -> Kept:
        return Kept()

    @property
    def used(self) -> np.ndarray:
        """For each row that was given, whether it was fitted: it had no missing value, and a weight above 0."""
        from thetahat.fitting.predict import used_rows

        return used_rows(self)

    @functools.cached_property
    def _degrees(self) -> int:
        return self.model.degrees_of_freedom

    @property
    def names(self) -> list[str]:
        """The free parameters, in the order of `cov`."""
        return [name for name in self.model.names if name not in self.model.fixed]

    @functools.cached_property
    def cov(self) -> np.ndarray:
        """The inverse of the observed information or, with a prior, of the posterior's curvature."""
        free = self.model.estimated
        if not self.estimates.cov.strides[-1] and len(free) > 1:  # one NaN stands for a matrix too large to hold
            return self.estimates.cov[0, : len(free), : len(free)]
        return self.estimates.cov[0][np.ix_(free, free)]

    @property
    def aic(self) -> float:
        return 2 * self._degrees - 2 * self.loglik

    @property
    def aicc(self) -> float:
        """AIC corrected for small samples; infinite unless n exceeds the number of parameters by more than 1."""
        k = self._degrees
        return self.aic + 2 * k * (k + 1) / (self.n - k - 1) if self.n > k + 1 else math.inf

    @property
    def bic(self) -> float:
        return self._degrees * math.log(self.n) - 2 * self.loglik

    @functools.cached_property
    def distribution(self) -> Any:
        return of_sample(self.model.distribution(self.estimates.values[0]), self.account)

    @property
    def notes(self) -> list[str]:
        """What a reader of the estimates should know."""
        values, on_edge = self.estimates.values[0], self.estimates.on_edge[0]
        edges = [f"{name} = {values[j]:.15g}" for j, name in enumerate(self.model.names) if on_edge[j]]
        notes = [f"The maximum is on an edge, at {some(edges, 8)}, where no standard error applies."] if edges else []
        return notes + self._second_peak() + missing_notes(self.n_missing) + self.model.remarks(values, on_edge)

    def _second_peak(self) -> list[str]:
        model, peak = self.model, self.estimates.second_peak
        if peak is None:
            return []
        values, drop = model.natural(peak[:, :-1])[0], peak[0, -1]
        distance = np.abs(values - self.estimates.values[0]) / np.nan_to_num(self.estimates.se[0], nan=np.inf)
        shown = sorted(sorted(model.estimated, key=lambda j: -distance[j])[:8])
        place = ", ".join(f"{model.names[j]} = {values[j]:.4g}" for j in shown)
        subject = "posterior" if model.priors else "likelihood"
        height = "as high" if drop < 1e-4 else f"lower by {drop:.3g} in log-{subject}"
        return [f"The {subject} has a second peak, {height}, at {place}. Standard errors describe only the first."]

    def ci(self, level: float = 0.95, method: str = "auto", *, names: Any = None, **options: Any) -> "Intervals":
        """Confidence intervals, {name: (low, high)}, for every free parameter or for `names`.

        method: "auto" for the most accurate that applies, which the result's `method` names; or "profile", "r*",
        "wald" or "bootstrap". The bootstrap's options are reps=1999, seed=0, resample=True to draw from the
        rows in place of the fitted model, and executor=, a `concurrent.futures` executor or a Dask client.
        """
        from thetahat.fitting.uncertainty import parameter_intervals

        check_options("fit.ci", options, _BOOTSTRAP)
        return parameter_intervals(self, level, method, names, **options)

    def quantile(
        self, p: Any, level: float = 0.95, method: str = "auto", *, at: Any = None, **options: Any
    ) -> "Estimate":
        """The value with a share p below it, with an interval as in `ci`. A regression needs covariates, `at`."""
        from thetahat.fitting.uncertainty import quantile

        check_options("fit.quantile", options, (*_BOOTSTRAP, *_about_rows(at)))
        return quantile(self, p, at, level, method, **options)

    def derived(
        self, quantity: Any, level: float = 0.95, method: str = "auto", *, at: Any = None, **options: Any
    ) -> "Estimate":
        """A function of the parameters, or a formula as text, with an interval as in `ci`.

        Text may name parameters (in backticks if need be), mean, variance, sd and median, and call cdf, sf, pdf,
        hazard and quantile. In a regression those need covariates, `at`.
        """
        from thetahat.fitting.uncertainty import derived

        check_options("fit.derived", options, (*_BOOTSTRAP, *_about_rows(at)))
        return derived(self, quantity, at, level, method, **options)

    def predict(
        self,
        new: Any = None,
        what: str = "mean",
        *,
        q: Any = None,
        level: float = 0.95,
        offset: Any = None,
        trials: Any = None,
        aligned: bool = False,
    ) -> Any:
        """A regression's predictions for new covariates, or else for the fitted rows.

        what: "mean" (the event's probability for bernoulli, and each class's for categorical), "variance",
        "probabilities", "class", "quantile" (at q), "interval" (for a new response, at `level`), "parameters",
        "distribution" or "link". A row with a missing covariate gets NaN.
        aligned: without `new`, give NaN for each row that the fit left out, so that the result lines up with its data.
        """
        from thetahat.fitting.predict import predict

        return predict(self, new, what, q, level, offset, trials, aligned)

    def residuals(self, kind: str = "response", seed: Any = 0, *, aligned: bool = False) -> np.ndarray:
        """Of a regression's fitted rows: "response", "pearson", "deviance", or "quantile", which `seed` randomises.

        aligned: give NaN for each row that the fit left out, so that the result lines up with its data.
        """
        from thetahat.fitting.predict import residuals

        return residuals(self, kind, seed, aligned)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the response, in the order of its probabilities. For bernoulli the second is the event."""
        model: Any = self.model
        if model.kind == "regression":
            return model.setting.labels
        return self.account.labels if self.account else ()

    def robust_cov(self, clusters: Any = None) -> np.ndarray:
        """The sandwich estimate of `cov`. `clusters` is a column that groups rows which may be correlated."""
        from thetahat.fitting.robust import sandwich

        free = self.model.estimated
        return sandwich(self, clusters)[np.ix_(free, free)]

    def robust_se(self, clusters: Any = None) -> dict[str, float]:
        """Standard errors from `robust_cov`."""
        return dict(zip(self.names, np.sqrt(self.robust_cov(clusters).diagonal()).tolist(), strict=True))

    def bias_corrected(self, quantity: Any = None, method: str = "auto", *, at: Any = None, **options: Any) -> Any:
        """The parameters less their bias, as a dict; or one number, for a quantity as in `derived`.

        method: "auto" for an exact formula, else "cox_snell", else "bootstrap" (with reps=1999 and seed=0).
        """
        from thetahat.fitting.assessment import bias_corrected

        check_options("fit.bias_corrected", options, ("reps", "seed", "executor", *_about_rows(at)))
        return bias_corrected(self, quantity, method, at, **options)

    def gof(self, statistic: str = "ad", *, reps: int = 999, seed: Any = 0, executor: Any = None) -> "GoodnessOfFit":
        """Test the fit by Anderson-Darling ("ad"), Kolmogorov-Smirnov ("ks") or Cramér-von Mises ("cvm").

        The p-value comes from `reps` simulated samples, each refitted, so it allows for the estimation.
        """
        from thetahat.fitting.refits import refit
        from thetahat.inference.goodness import goodness_of_fit

        return goodness_of_fit(self.model, self.estimates, statistic, reps, seed, refit(self), executor)

    def information(self) -> np.ndarray:
        """The expected Fisher information of the whole sample at the estimates, in the order of `names`."""
        from thetahat.fitting.assessment import fisher_information

        return fisher_information(self)

    def cramer_rao(self, quantity: Any = None, *, at: Any = None, **options: Any) -> Any:
        """The least variance of an unbiased estimator, were the estimates true: by parameter, or of one quantity."""
        from thetahat.fitting.assessment import cramer_rao

        check_options("fit.cramer_rao", options, _about_rows(at))
        return cramer_rao(self, quantity, at, **options)

    def profile(
        self, quantity: Any, level: float = 0.95, *, points: int = 61, at: Any = None, **options: Any
    ) -> "Profile":
        """The profile log-likelihood of a parameter, or of a quantity as in `derived`, as arrays to plot."""
        from thetahat.fitting.assessment import profile

        check_options("fit.profile", options, _about_rows(at))
        return profile(self, quantity, level, points, at, **options)

    def region(self, *names: str, level: float = 0.95, points: int = 41) -> "Region":
        """The joint likelihood region of two parameters, as arrays for a contour plot."""
        from thetahat.fitting.assessment import region

        return region(self, names, level, points)

    def summary(self) -> str:
        """The estimates and their uncertainty, as text."""
        from thetahat.fitting.summary import summary

        return summary(self)

    def plot(
        self, kind: str | None = None, ax: Any = None, *, of: Any = None, level: float = 0.95, label: str | None = None
    ) -> Any:
        """With a kind or an `ax`, draw one panel and return its Axes. With neither, return a Figure of several.

        kind: "density", "cdf", "survival", "qq", "return_level", "profile", "contour", "prior", "coefficients" or,
        for a regression, "residuals" or "calibration". of: the parameter, quantity, pair or column to draw.
        label: what the data are called.
        """
        from thetahat.fitting.views.plot import plot_fit

        return plot_fit(self, kind, ax, of, level, label)

    def report(
        self, path: Any = None, *, title: str | None = None, estimates: Any = None, label: str | None = None
    ) -> str:
        """A self-contained HTML page, also written to any `path`. `estimates` maps labels to an `Estimate` each."""
        from thetahat.fitting.views.report import fit_report

        return fit_report(self, path, title, estimates, label)

    def _repr_html_(self) -> str:
        from thetahat.fitting.summary import coefficients

        return coefficients(self)._repr_html_()

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        shown = [f"{name}={value:.6g}" for name, value in zip(self.model.names, self.estimates.values[0], strict=True)]
        return f"<Fit {self.family}({', '.join(shown[:8])}{', ...' * (len(shown) > 8)}), n={self.n}, {self.status}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from thetahat.io.storage.hooks import reduced

        return reduced(self)

    def __copy__(self) -> "Fit":
        vars(other := object.__new__(type(self))).update(vars(self))
        return other

    def save(self, path: str | os.PathLike[str], data: bool = False) -> None:
        """Write the fit to one JSON file, whole or not at all, which `th.load` opens in this and any later release.

        data: keep the rows too. Without them a fit predicts, and has Wald intervals and those that it had found.
        """
        from thetahat.io.storage.json_file import save

        save(self, path, data)

    def to_dict(self) -> dict[str, Any]:
        """Plain values that are strict JSON: NaN is None, and an infinity is the text "inf" or "-inf"."""
        fields = ("family", "method", "status", "params", "se", "loglik", "aic", "bic", "n", "n_missing", "notes")
        priors = {name: repr(prior) for name, prior in self.model.priors.items()}
        extra = {"fixed": dict(self.model.fixed), "prior": priors}
        opening = {"format": FORMAT, "observations": self.account.to_dict() if self.account else None}
        return jsonable({**opening, **{field: getattr(self, field) for field in fields}, **extra})


def solved(model: Model, account: Account | None = None) -> Fit:
    """The fit of a batch of one, or the error that says why there is none."""
    solution, second = peaks(model)
    if solution.outcome[0]:
        raise failure(model, solution)
    return Fit(model, estimates(model, solution, second), account)
