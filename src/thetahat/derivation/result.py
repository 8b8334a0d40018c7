"""A derivation: its steps, its results, and the questions that can be put to it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sympy as sp

from thetahat.aliases import Column, FilePath
from thetahat.derivation import assessment, render
from thetahat.derivation.assessment import Assessment
from thetahat.derivation.notation import scalar
from thetahat.derivation.problem import Problem
from thetahat.derivation.steps import Step, listed
from thetahat.errors import DataError
from thetahat.families.base import Family
from thetahat.fitting.fit import fit
from thetahat.kernels.tiers import compiling
from thetahat.symbolic.limit import TIME_LIMIT, checked_limit, within

T = TypeVar("T")
FORMAT = 1  # of `to_dict`


@dataclass(eq=False, repr=False)
class Derivation:
    """The worked derivation that `th.derive` returns. Formulas are SymPy expressions in symbols without assumptions.

    Attributes
    ----------
    steps : list
        Each has a `title`, a `sentence`, a `formula` as text, its `latex`, and whether it is `proved`.
    mle, map : dict
        A formula for each free parameter, or None where there is no closed form. `map` is empty with no prior.
    equations, map_equations : dict
        For each parameter with no formula, an expression that is zero at the estimate.
    information : expression, matrix or None
        Fisher's, in n observations. It is None if it does not apply or is unknown.
    penalty, loss : expression or None
        Minus the log-prior; and one row's loss, from `conditional=True`. Neither has its constant.
    message : str
        Why the derivation stopped early, and otherwise empty.

    Examples
    --------
    >>> import thetahat as th
    >>> th.derive("exponential").information
    n/rate**2
    """

    title: str
    family: Any
    options: dict[str, Any]  # fixed, prior and categories, as th.fit takes them
    steps: list[Step] = field(default_factory=list)
    mle: dict[Any, Any] = field(default_factory=dict)
    map: dict[Any, Any] = field(default_factory=dict)
    equations: dict[str, Any] = field(default_factory=dict)
    map_equations: dict[str, Any] = field(default_factory=dict)
    information: Any = None
    penalty: Any = None
    loss: Any = None
    message: str = ""

    @property
    def complete(self) -> bool:
        """Whether the derivation reached its end. If not, `message` says why."""
        return not self.message

    def stop(self, message: str) -> None:
        self.message = message
        self.steps.append(Step("Stopped", message))

    def withhold(self, algebra: str = "The algebra", numbers: str = "fit") -> None:
        self.stop(f"{algebra} disagrees with the numerical {numbers}, so it is withheld. Use th.fit.")

    def evaluate(self, x: Column, trials: Column | None = None) -> dict[Any, Any]:
        """The estimate for some data: the MAP estimate if there is a prior.

        The data are checked and fitted as by `th.fit`. Its numbers stand wherever there is no closed form, or the
        closed form does not hold for these data.

        Parameters
        ----------
        x
            The values.
        trials
            The number of attempts behind each count, in place of the one in `fixed`.

        Returns
        -------
        dict
            The estimate by parameter name.

        Examples
        --------
        >>> import thetahat as th
        >>> th.derive("exponential").evaluate([0.5, 1.5, 4.0])
        {'rate': 0.5}
        """
        fixed, prior = dict(self.options.get("fixed") or {}), self.options.get("prior")
        stated = fixed.pop("trials", None)
        priors = prior if isinstance(prior, dict) else {} if prior is None else {None: prior}
        priors = {name: one for name, one in priors.items() if not (isinstance(one, str) and one == "flat")}
        symbols = [name for name, value in fixed.items() if value is None]
        if symbols or any(isinstance(one, str | Family) for one in priors.values()):
            what = listed(symbols) if symbols else "the prior's parameters"
            raise DataError(f"This derivation leaves {what} as symbols. Derive it with numbers to evaluate it.")
        options = {**self.options, "fixed": fixed or None, "prior": priors.get(None, priors or None)}
        found = fit(x, self.family, trials=stated if trials is None else trials, **options)
        sample, params = found.model.sample if found.model.has_sample else None, dict(found.params)
        if isinstance(self.family, Family) and sample is not None and sample.is_plain:
            values = {**params, "x": sample.x, "n": len(sample.x)}
            values |= {} if sample.trials is None else {"trials": sample.trials.mean()}
            for name, formula in (self.mle if prior is None else self.map).items():
                if formula is not None and math.isclose(value := scalar(formula, values), params[name], rel_tol=1e-9):
                    params[name] = value
        return params

    def _ask(self, question: Callable[..., T], statistic: str | None, target: str | None, time_limit: float) -> T:
        if not isinstance(self.family, Family):
            hint = " One category's count is that of 'bernoulli'." if self.family == "categorical" else ""
            raise DataError(f"Moments are derived for families of single numbers, which {self.family} is not.{hint}")

        def work() -> T:
            problem = Problem(self.family, self.options["fixed"], self.options["prior"])
            aim = assessment.target_of(problem, target)
            if statistic is not None:
                return question(problem, assessment.statistic_of(problem, statistic), aim, statistic)
            estimates = self.map if problem.priors else self.mle
            known = {problem.symbols[name]: formula for name, formula in estimates.items() if formula is not None}
            formula = problem.with_sums(problem.assumed(aim.xreplace(known)))
            name = "the MAP estimate" if problem.priors else "the MLE"
            return question(problem, None if formula.has(*problem.free) else formula, aim, name)

        with compiling("never"):
            return within(checked_limit(time_limit), work)

    def assess(
        self, statistic: str | None = None, target: str | None = None, *, time_limit: float = TIME_LIMIT
    ) -> Assessment:
        """The bias, variance and MSE of a statistic as formulas in n: exact if possible, else to leading order.

        Parameters
        ----------
        statistic
            Text such as "(n+1)/n * max(x)"; by default the derived estimate.
        target
            A parameter or a formula in them, such as "sigma**2"; by default the only free parameter.
        time_limit
            The seconds after which a `TimeoutError` is raised.

        Returns
        -------
        Assessment
            With `bias`, `variance`, `mse`, and whether they are `exact`.

        Examples
        --------
        >>> import thetahat as th
        >>> th.derive("uniform", fixed={"low": 0}).assess("max(x)").bias
        -high/(n + 1)
        """
        information = self.information if statistic is None and not self.map else None

        def question(problem: Problem, formula: Any, aim: Any, name: str) -> Assessment:
            modes = {
                problem.symbols[key]: mode for key, mode in self.map.items() if statistic is None and mode is not None
            }
            possible = [
                proviso
                for param, mode in modes.items()
                for proviso in assessment.possible_modes(problem, problem.with_sums(problem.assumed(mode)), param)
            ]
            return assessment.assess(problem, formula, aim, name, information, possible)

        return self._ask(question, statistic, target, time_limit)

    def best_multiple(
        self, statistic: str | None = None, target: str | None = None, *, time_limit: float = TIME_LIMIT
    ) -> sp.Expr:
        """The c for which c times a statistic has the least MSE.

        Parameters
        ----------
        statistic
            Text such as "(n+1)/n * max(x)"; by default the derived estimate.
        target
            A parameter or a formula in them, such as "sigma**2"; by default the only free parameter.
        time_limit
            The seconds after which a `TimeoutError` is raised.

        Returns
        -------
        SymPy expression
            In n, and perhaps the true parameters.

        Examples
        --------
        >>> import thetahat as th
        >>> th.derive("uniform", fixed={"low": 0}).best_multiple("max(x)")
        (n + 2)/(n + 1)
        """
        return self._ask(assessment.best_multiple, statistic, target, time_limit)

    def __str__(self) -> str:
        return render.text(self.title, self.steps)

    __repr__ = __str__

    def markdown(self) -> str:
        """The steps as Markdown.

        Returns
        -------
        str
            With its formulas in LaTeX.

        Examples
        --------
        >>> import thetahat as th
        >>> th.derive("exponential").markdown().splitlines()[0]
        '## Maximum likelihood for exponential(rate)'
        """
        return render.markdown(self.title, self.steps)

    _repr_markdown_ = markdown

    def _repr_html_(self) -> str | None:
        from thetahat.derivation.report import notebook

        return notebook(self)

    def report(self, path: FilePath | None = None, *, title: str | None = None) -> str:
        """The steps as one HTML page. This needs the `plot` extra.

        Parameters
        ----------
        path
            A file to which the page is also written.
        title
            In place of the default heading.

        Returns
        -------
        str
            The HTML, which has no scripts and fetches nothing.

        Examples
        --------
        >>> import thetahat as th
        >>> "<math" in th.derive("exponential").report("rate.html")
        True
        """
        from thetahat.derivation.report import report

        return report(self, path, title)

    def latex(self) -> str:
        """The steps as LaTeX.

        Returns
        -------
        str
            A whole document, for pdfLaTeX.

        Examples
        --------
        >>> import thetahat as th
        >>> "documentclass" in th.derive("exponential").latex()
        True
        """
        return render.latex(self.title, self.steps)

    def to_dict(self) -> dict[str, Any]:
        """The steps and results, with each formula as text.

        Returns
        -------
        dict
            Plain values that are strict JSON.

        Examples
        --------
        >>> import thetahat as th
        >>> th.derive("exponential").to_dict()["mle"]
        {'rate': '1/mean(x)'}
        """

        def text(value: Any) -> Any:
            if isinstance(value, dict):
                return {str(name): text(formula) for name, formula in value.items()}
            return None if value is None else str(value)

        results = ("mle", "map", "equations", "map_equations", "information", "penalty", "loss")
        return {
            "format": FORMAT,
            "title": self.title,
            "family": getattr(self.family, "name", self.family),
            "complete": self.complete,
            "message": self.message,
            **{name: text(getattr(self, name)) for name in results},
            "steps": [dataclasses.asdict(step) for step in self.steps],
        }
