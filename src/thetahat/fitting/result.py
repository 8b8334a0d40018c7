"""The one result type. It holds a model and its maximum, and hands each question to the layer that answers it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thetahat.errors import DataError, missing_notes, some
from thetahat.fitting.fitted_distribution import of_sample
from thetahat.fitting.kept import Kept
from thetahat.fitting.methods import diagnostics, intervals, output, regression
from thetahat.inputs.account import Account
from thetahat.inputs.pairing import Indexes
from thetahat.likelihood.model import Model
from thetahat.report.values import jsonable
from thetahat.solve.estimates import Estimates, estimates
from thetahat.solve.failures import failure
from thetahat.solve.search import peaks

FORMAT = 1  # of `to_dict`


class Fit:
    """A fitted model, as `th.fit`, `th.regress` and `th.maximize` return it.

    Attributes
    ----------
    params, se : dict
        The free parameters on their natural scale, and their standard errors. One on an edge has se NaN.
    loglik : float
        With all constants and without any prior.
    status : str
        "interior", or "boundary" if an estimate is on an edge of its range.
    n, n_missing
        The observations used, with weights counted, and the rows left out.
    family : str
        Its name.
    method : str
        "mle", "map", or the method asked for.

    Examples
    --------
    >>> import thetahat as th
    >>> fit = th.fit([0, 0, 1, 7], "poisson")
    >>> fit.params, round(fit.se["mu"], 4), fit.status
    ({'mu': 2.0}, 0.7071, 'interior')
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
        """The likelihood and its data, for the package's own use."""
        model, self.estimates = self._behind()
        return model

    @functools.cached_property
    def estimates(self) -> Estimates:
        """The maximum as a batch of one, for the package's own use."""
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
        """The intervals found so far, which are saved with the fit."""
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
        """Akaike's criterion: twice the number of free parameters, less twice `loglik`."""
        return 2 * self._degrees - 2 * self.loglik

    @property
    def aicc(self) -> float:
        """AIC corrected for small samples; infinite unless n exceeds the number of parameters by more than 1."""
        k = self._degrees
        return self.aic + 2 * k * (k + 1) / (self.n - k - 1) if self.n > k + 1 else math.inf

    @property
    def bic(self) -> float:
        """Schwarz's criterion: log(n) for each free parameter, less twice `loglik`."""
        return self._degrees * math.log(self.n) - 2 * self.loglik

    @functools.cached_property
    def distribution(self) -> Any:
        """The fitted `Distribution`. A regression has one for each row: see `predict`."""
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

    ci = intervals.ci
    quantile = intervals.quantile
    derived = intervals.derived
    profile = intervals.profile
    region = intervals.region

    predict = regression.predict
    residuals = regression.residuals
    robust_cov = regression.robust_cov
    robust_se = regression.robust_se

    bias_corrected = diagnostics.bias_corrected
    gof = diagnostics.gof
    information = diagnostics.information
    cramer_rao = diagnostics.cramer_rao

    summary = output.summary
    plot = output.plot
    report = output.report
    save = output.save

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the response, in the order of its probabilities. For bernoulli the second is the event."""
        model: Any = self.model
        if model.kind == "regression":
            return model.setting.labels
        return self.account.labels if self.account else ()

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

    def to_dict(self) -> dict[str, Any]:
        """The estimates and criteria, with the notes and an account of the rows.

        Returns
        -------
        dict
            Plain values that are strict JSON: NaN is None, and an infinity is the text "inf" or "-inf".

        Examples
        --------
        >>> import thetahat as th
        >>> th.fit([0, 0, 0], "bernoulli").to_dict()["se"]
        {'p': None}
        """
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
