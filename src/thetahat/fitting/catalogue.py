"""th.family_table: the built-in families as a reader looks them up. Tests check each density and each SciPy call."""

from thetahat.families import NAMES, lookup
from thetahat.families.base import Domain, Support
from thetahat.report.table import Table
from thetahat.symbolic.expr import SYMBOL

NOTATION = "z is (x - loc)/scale, or x/scale where there is no loc. For counts, the density is the probability of x."

_NEGATIVE_BINOMIAL = "binomial(x + size - 1, x) * (size/(size + mu))^size * (mu/(size + mu))^x"
_POISSON = "mu^x * exp(-mu) / factorial(x)"
_WEIBULL = "shape/scale * z^(shape - 1) * exp(-z^shape)"

# The density, and the same distribution in scipy.stats and in R.
_WRITTEN = {
    "bernoulli": ("p^x * (1 - p)^(1 - x)", "bernoulli(p)", "dbinom(x, 1, p)"),
    "binomial": ("binomial(trials, x) * p^x * (1 - p)^(trials - x)", "binom(trials, p)", "dbinom(x, trials, p)"),
    "geometric": ("p * (1 - p)^x", "geom(p, loc=-1)", "dgeom(x, p)"),
    "poisson": (_POISSON, "poisson(mu)", "dpois(x, mu)"),
    "negative_binomial": (_NEGATIVE_BINOMIAL, "nbinom(size, size/(size + mu))", "dnbinom(x, size=size, mu=mu)"),
    "beta_binomial": (
        "binomial(trials, x) * beta(x + a, trials - x + b) / beta(a, b)",
        "betabinom(trials, a, b)",
        "extraDistr::dbbinom(x, trials, a, b)",
    ),
    "zero_inflated_poisson": (
        f"where(x == 0, zero, 0) + (1 - zero) * {_POISSON}",
        "",
        "VGAM::dzipois(x, lambda=mu, pstr0=zero)",
    ),
    "zero_inflated_negative_binomial": (
        f"where(x == 0, zero, 0) + (1 - zero) * {_NEGATIVE_BINOMIAL}",
        "",
        "VGAM::dzinegbin(x, size=size, munb=mu, pstr0=zero)",
    ),
    "normal": ("exp(-(x - mu)^2 / (2*sigma^2)) / (sigma * sqrt(2*pi))", "norm(mu, sigma)", "dnorm(x, mu, sigma)"),
    "laplace": ("exp(-abs(z)) / (2*scale)", "laplace(loc, scale)", "VGAM::dlaplace(x, loc, scale)"),
    "logistic": ("exp(-z) / (scale * (1 + exp(-z))^2)", "logistic(loc, scale)", "dlogis(x, loc, scale)"),
    "cauchy": ("1 / (pi * scale * (1 + z^2))", "cauchy(loc, scale)", "dcauchy(x, loc, scale)"),
    "student_t": (
        "(1 + z^2/df)^(-(df + 1)/2) / (scale * sqrt(df) * beta(1/2, df/2))",
        "t(df, loc, scale)",
        "dt((x - loc)/scale, df) / scale",
    ),
    "gumbel": ("exp(-z - exp(-z)) / scale", "gumbel_r(loc, scale)", "evd::dgumbel(x, loc, scale)"),
    "gev": (
        "(1 + shape*z)^(-1 - 1/shape) * exp(-(1 + shape*z)^(-1/shape)) / scale",
        "genextreme(-shape, loc, scale)",
        "evd::dgev(x, loc, scale, shape)",
    ),
    "generalized_normal": (
        "exp(-abs(z)^shape) / (2 * scale * gamma(1 + 1/shape))",
        "gennorm(shape, loc, scale)",
        "gnorm::dgnorm(x, mu=loc, alpha=scale, beta=shape)",
    ),
    "skew_normal": (
        "sqrt(2/pi) * exp(-z^2/2) * ndtr(shape*z) / scale",
        "skewnorm(shape, loc, scale)",
        "sn::dsn(x, xi=loc, omega=scale, alpha=shape)",
    ),
    "pearson3": (
        "(4/skew^2 + 2*z/skew)^(4/skew^2 - 1) * exp(-4/skew^2 - 2*z/skew) * 2 / (abs(skew) * scale * gamma(4/skew^2))",
        "pearson3(skew, loc, scale)",
        "PearsonDS::dpearsonIII(x, shape=4/skew^2, location=loc - 2*scale/skew, scale=scale*skew/2)",
    ),
    "exponential": ("rate * exp(-rate*x)", "expon(scale=1/rate)", "dexp(x, rate)"),
    "gamma": (
        "rate^shape * x^(shape - 1) * exp(-rate*x) / gamma(shape)",
        "gamma(shape, scale=1/rate)",
        "dgamma(x, shape, rate)",
    ),
    "weibull": (_WEIBULL, "weibull_min(shape, scale=scale)", "dweibull(x, shape, scale)"),
    "lognormal": (
        "exp(-(log(x) - mu)^2 / (2*sigma^2)) / (x * sigma * sqrt(2*pi))",
        "lognorm(sigma, scale=exp(mu))",
        "dlnorm(x, mu, sigma)",
    ),
    "loglogistic": (
        "shape/scale * z^(shape - 1) / (1 + z^shape)^2",
        "fisk(shape, scale=scale)",
        "actuar::dllogis(x, shape, scale=scale)",
    ),
    "inverse_gaussian": (
        "sqrt(shape / (2*pi*x^3)) * exp(-shape * (x - mu)^2 / (2 * mu^2 * x))",
        "invgauss(mu/shape, scale=shape)",
        "statmod::dinvgauss(x, mean=mu, shape=shape)",
    ),
    "rayleigh": ("z/scale * exp(-z^2/2)", "rayleigh(scale=scale)", "VGAM::drayleigh(x, scale)"),
    "chi_squared": ("x^(df/2 - 1) * exp(-x/2) / (2^(df/2) * gamma(df/2))", "chi2(df)", "dchisq(x, df)"),
    "half_normal": ("sqrt(2/pi) * exp(-z^2/2) / scale", "halfnorm(scale=scale)", "2 * dnorm(x, 0, scale)"),
    "inverse_gamma": (
        "z^(-shape - 1) * exp(-1/z) / (scale * gamma(shape))",
        "invgamma(shape, scale=scale)",
        "actuar::dinvgamma(x, shape, scale=scale)",
    ),
    "lomax": ("shape/scale * (1 + z)^(-shape - 1)", "lomax(shape, scale=scale)", "actuar::dpareto(x, shape, scale)"),
    "burr12": (
        "c*k/scale * z^(c - 1) * (1 + z^c)^(-k - 1)",
        "burr12(c, k, scale=scale)",
        "actuar::dburr(x, shape1=k, shape2=c, scale=scale)",
    ),
    "frechet": (
        "shape/scale * z^(-shape - 1) * exp(-z^(-shape))",
        "invweibull(shape, scale=scale)",
        "evd::dfrechet(x, 0, scale, shape)",
    ),
    "gompertz": (
        "rate * exp(shape*x - rate/shape * (exp(shape*x) - 1))",
        "gompertz(rate/shape, scale=1/shape)",
        "flexsurv::dgompertz(x, shape, rate)",
    ),
    "generalized_gamma": (
        "exp(((log(x) - mu) * shape/sigma - (x/exp(mu))^(shape/sigma) - log(shape^2)) / shape^2)"
        " * abs(shape) / (sigma * x * gamma(1/shape^2))",
        "gengamma(1/shape**2, shape/sigma, scale=exp(mu) * (shape**2)**(sigma/shape))",
        "flexsurv::dgengamma(x, mu, sigma, Q=shape)",
    ),
    "nakagami": (
        "2 * shape^shape * z^(2*shape - 1) * exp(-shape*z^2) / (scale * gamma(shape))",
        "nakagami(shape, scale=scale)",
        "VGAM::dnaka(x, scale=scale^2, shape=shape)",
    ),
    "uniform": ("1 / (high - low)", "uniform(low, high - low)", "dunif(x, low, high)"),
    "beta": ("x^(a - 1) * (1 - x)^(b - 1) / beta(a, b)", "beta(a, b)", "dbeta(x, a, b)"),
    "kumaraswamy": ("a*b * x^(a - 1) * (1 - x^a)^(b - 1)", "", "extraDistr::dkumar(x, a, b)"),
    "pareto": ("shape/scale * z^(-shape - 1)", "pareto(shape, scale=scale)", "actuar::dpareto1(x, shape, min=scale)"),
    "gpd": ("(1 + shape*z)^(-1 - 1/shape) / scale", "genpareto(shape, loc, scale)", "evd::dgpd(x, loc, scale, shape)"),
    "weibull3": (_WEIBULL, "weibull_min(shape, loc, scale)", "dweibull(x - loc, shape, scale)"),
    "von_mises": (
        "exp(kappa * cos(x - mu)) / (2*pi * i0(kappa))",
        "vonmises(kappa, mu)",
        "circular::dvonmises(x, mu, kappa)",
    ),
}
_VECTORS = (
    ("categorical", "labels", "a probability for each label", "p[x]", "multinomial(1, p)", "dmultinom(x, 1, p)"),
    (
        "multivariate_normal",
        "rows of numbers",
        "mu, a vector; covariance, a matrix",
        "exp(-(x - mu)' inverse(covariance) (x - mu) / 2) / sqrt(det(2*pi * covariance))",
        "multivariate_normal(mu, covariance)",
        "mvtnorm::dmvnorm(x, mean=mu, sigma=covariance)",
    ),
    (
        "dirichlet",
        "rows of shares that sum to 1",
        "alpha > 0",
        "gamma(sum(alpha)) * prod(x^(alpha - 1) / gamma(alpha))",
        "dirichlet(alpha)",
        "extraDistr::ddirichlet(x, alpha)",
    ),
)


def _between(low: str, name: str, high: str, closed: tuple[bool, bool]) -> str:
    left, right = ("<=" if end else "<" for end in closed)
    if high == "inf" and not closed[1]:
        return f"{name} real" if low == "-inf" else f"{name} {left.replace('<', '>')} {low}"
    return f"{low} {left} {name} {right} {high}"


def _range(name: str, domain: Domain, fixed: float | None) -> str:
    text = _between(f"{domain.low:g}", name, f"{domain.high:g}", domain.closed)
    return text if fixed is None else f"{text} (fixed, {fixed:g} by default)"


def _support(support: Support) -> str:
    if support.text or support.circular:
        return support.text or "-pi <= x <= pi"
    low, high = (end.value if end.op is SYMBOL else f"{float(end.value):g}" for end in support.ends)
    if support.discrete:
        return "0, 1" if high == "1" else "0, 1, 2, ..." + ("" if high == "inf" else f", {high}")
    return _between(low, "x", high, support.closed)


def family_table() -> Table:
    """Each built-in family's support, parameters and density, and the same distribution in SciPy and in R.

    Returns
    -------
    Table
        With the columns family, support, parameters, density, scipy and r.

    Examples
    --------
    >>> import thetahat as th
    >>> table = th.family_table()
    >>> dict(zip(table["family"], table["scipy"]))["gamma"]
    'gamma(shape, scale=1/rate)'
    """
    rows: list[tuple[str, ...]] = []
    for family in map(lookup, NAMES):
        ranges = ", ".join(_range(name, domain, family.defaults.get(name)) for name, domain in family.params.items())
        rows.append((family.name, _support(family.support), ranges, *_WRITTEN[family.name]))
    names = ("family", "support", "parameters", "density", "scipy", "r")
    return Table(dict(zip(names, zip(*rows, *_VECTORS, strict=True), strict=True)), notes=[NOTATION])
