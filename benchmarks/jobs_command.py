"""The whole command, from the start of its process, beside a script that does the same job with other libraries.

Some jobs stand beside the mere import of the usual tools instead. Their target is a limit: 1/1.5 says that the command
may take 1.5 times as long as that import.
"""

import functools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import Job

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
FIT = "fit nile.csv --column volume --family gev"
COMPARE = "compare nile.csv -c volume -q 0.99"
STUDY = "study 'uniform(0, 1)' --target high --fixed low=0 --n 5,20 -e mle -e '2*mean(x)' -e '(n+1)/n*max(x)'"

# The peers' scripts. One that reads a file is given its name, and prints its answer as a list.
READ = """
import sys, numpy as np, polars as pl
FILE = sys.argv[1]
def read(*columns):
    return (pl.read_csv if FILE.endswith('.csv') else pl.read_parquet)(FILE, columns=list(columns))
"""
WEIBULL = """
import nextstat
def weibull(x):
    return np.exp(nextstat.fit(nextstat.WeibullSurvivalModel(x.to_list(), [True] * len(x))).bestfit).tolist()
"""
BY_NEXTSTAT = READ + WEIBULL + "print(weibull(read('x')['x']))"
GROUPS = READ + WEIBULL + "print([weibull(g['x'])[0] for g in read('x', 'site').sort('site').partition_by('site')])"
LOGISTIC = f"""{READ}
from sklearn.linear_model import LogisticRegression
frame = read('y', 'a', 'b', 'c')
fit = LogisticRegression(C=np.inf, solver='newton-cholesky', tol=1e-6).fit(frame[:, 1:].to_numpy(), frame['y'])
print([*fit.intercept_.tolist(), *fit.coef_[0].tolist()])
"""
RANKING = f"""{READ}
from scipy import stats
x = read('volume')['volume'].to_numpy().astype(float)
real = 'norm laplace logistic cauchy t gumbel_r genextreme gennorm skewnorm pearson3 uniform'
positive = 'expon gamma weibull_min lognorm fisk invgauss rayleigh chi2 halfnorm invgamma lomax burr12 invweibull'
positive += ' gompertz gengamma nakagami pareto genpareto'
rows = []
for names, held in ((real, {{}}), (positive, {{'floc': 0}})):
    for family in (getattr(stats, name) for name in names.split()):
        found = family.fit(x, **held)
        rows.append((2 * (len(found) - len(held)) + 2 * family.nnlf(found, x), float(family.ppf(0.99, *found))))
print([min(rows)[1]])
"""
SIMULATION = """
import numpy as np
samples = [(n, np.random.default_rng(0).random((10_000, n))) for n in (5, 20)]
estimates = [e for n, x in samples for e in (x.max(axis=1), 2 * x.mean(axis=1), (n + 1) / n * x.max(axis=1))]
print([float(np.mean((e - 1) ** 2)) for e in estimates])
"""
SCORES = """
import sympy as sp
shape, rate, n, total, logs = sp.symbols('shape rate n total logs', positive=True)
loglik = n * shape * sp.log(rate) - n * sp.loggamma(shape) + (shape - 1) * logs - rate * total
(best,) = sp.solve(loglik.diff(rate), rate)
print(sp.simplify(loglik.diff(shape).subs(rate, best)), sp.simplify(sp.hessian(loglik, [shape, rate]).inv()))
"""


def python(*arguments, empty_cache=False):
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | ({"THETAHAT_CACHE": cache} if empty_cache else {})
        run = subprocess.run([sys.executable, *arguments], cwd=EXAMPLES, env=env, capture_output=True, check=True)
    return run.stdout.decode()


def command(line, **options):
    return python("-m", "thetahat", *shlex.split(line), **options)


def beside_import(name, line, limit=None, empty_cache=False):
    return Job(
        f"thetahat {name}" + ", empty cache" * empty_cache,
        lambda: command(line, empty_cache=empty_cache),
        {"import scipy.stats, pandas": lambda: python("-c", "import scipy.stats, pandas")},
        target=limit and round(1 / limit, 2),
        rtol=None,
    )


def beside_script(name, line, peer, script):
    return Job(f"thetahat {name}", lambda: command(line), {peer: lambda: python("-c", script, "nile.csv")}, rtol=None)


def small_jobs():
    yield beside_import("fit, 100 rows", FIT, 1.5)
    yield beside_import("fit, 100 rows", FIT, 5, empty_cache=True)
    yield beside_import("regress, Firth", "regress trial.csv 'recovered ~ dose + age + marker' --method firth", 1.5)
    yield beside_import("families", "families", 1.5)
    yield beside_script("compare, 100 rows", COMPARE, "Polars and SciPy", RANKING)
    yield beside_import("compare, 100 rows", COMPARE, 10, empty_cache=True)
    yield beside_script("derive gamma", "derive gamma", "SymPy, given the sums", SCORES)
    yield beside_script("study, 10,000 replicates of 5 and of 20", STUDY, "NumPy", SIMULATION)
    yield beside_import("study, 10,000 replicates of 5 and of 20", STUDY, empty_cache=True)


def table(size):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, size)).round(4)
    y = (rng.logistic(size=size) < 0.5 * a - b + 0.2 * c).astype(int)
    site = pl.Series([f"site {k:02}" for k in range(50)]).gather(rng.integers(50, size=size))
    return pl.DataFrame({"x": 3 * rng.weibull(1.7, size), "y": y, "a": a, "b": b, "c": c, "site": site})


def file_jobs(size, folder, with_groups):
    @functools.cache
    def path(form):
        getattr(table(size), f"write_{form.lower()}")(name := str(Path(folder, f"data.{form.lower()}")))
        return name

    def job(name, form, line, peer, script, answer=lambda record: list(record["params"].values())):
        return Job(
            f"thetahat {name}, {form} of {size:,} rows",
            lambda: answer(json.loads(command(line.format(shlex.quote(path(form))) + " --json"))),
            {peer: lambda: json.loads(python("-c", script, path(form)))},
        )

    for form in ("CSV", "Parquet"):
        yield job("fit, Weibull", form, "fit {} -c x -f weibull", "Polars and nextstat", BY_NEXTSTAT)
    yield job("regress, logistic", "CSV", "regress {} 'y ~ a + b + c'", "Polars and scikit-learn", LOGISTIC)
    if with_groups:
        line, shapes = "fit {} -c x -f weibull --by site", lambda record: [row["shape"] for row in record["rows"]]
        yield job("fit, 50 groups", "Parquet", line, "Polars and nextstat", GROUPS, shapes)


def jobs(scale: float = 1.0):
    yield from small_jobs() if scale == 1 else ()
    with tempfile.TemporaryDirectory() as folder:
        yield from file_jobs(int(500_000 * scale), folder, with_groups=scale == 1)
