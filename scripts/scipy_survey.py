"""Fit each of SciPy's distributions to a sample of its own, and report the outcomes.

    nice python scripts/scipy_survey.py [--size 300] [--seed 1] [--seconds 6] [--markdown] [NAME ...]

The true shapes are those of SciPy's own tests, with loc 10 and scale 3. Whole-number shapes are fixed at the truth.
The exit status is 1 if a fit crashes or ends below the truth's log-likelihood.
"""

import argparse
import math
import os
import signal
import sys
import time
import warnings
from collections import defaultdict
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import scipy.stats
from scipy.stats._distr_params import distcont, distdiscrete

import thetahat as th
from thetahat.families.from_scipy import ScipyFamily

ANGLES = ("vonmises", "vonmises_line", "wrapcauchy")  # SciPy wraps their draws, so only the standard ones are samples
FAULTS = ("below the truth", "crashed")


class TimeLimitError(Exception):
    pass


def _interrupt(*_: Any) -> None:
    raise TimeLimitError


def outcome(name: str, shapes: tuple[Any, ...], size: int, seed: int) -> tuple[str, str]:
    """A word for what the fit gave, and the details."""
    generator = getattr(scipy.stats, name)
    try:
        family = ScipyFamily(generator)
        placing = {} if family.discrete or name in ANGLES else {"loc": 10, "scale": 3}
        truth = th.dist(generator, **dict(zip(family.shapes, shapes, strict=True)), **placing)
        x = truth.rvs(size, seed=seed)
        fit = th.fit(x, generator, fixed={key: truth.params[key] for key in family.whole_numbers})
    except th.ThetahatError as error:
        return error.status, str(error)
    gain = fit.distribution.loglik(x) - truth.loglik(x)
    details = f"{gain:+.3f} on the truth; {fit.distribution}"
    if not abs(fit.distribution.loglik(x) - fit.loglik) < 1e-6 or not -1e-6 < gain < math.inf:
        return "below the truth", details
    return fit.status, details


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=6, help="of processor time for each distribution")
    parser.add_argument("--markdown", action="store_true", help="end with a table of the names by outcome")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, _interrupt)
    names = defaultdict(list)
    for name, shapes in sorted(dict(reversed([*distcont, *distdiscrete])).items()):
        if args.names and name not in args.names:
            continue
        began = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, args.seconds, 0.1)
        try:
            word, details = outcome(name, shapes, args.size, args.seed)
        except TimeLimitError:
            word, details = "too slow", ""
        except Exception as error:
            word, details = "crashed", repr(error)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        names[word].append(name)
        print(f"{name:22} {word:16} {time.process_time() - began:5.1f} s  {details}", flush=True)
    if args.markdown:
        for word, listed in names.items():
            print(f"| {word} ({len(listed)}) | {', '.join(sorted(listed))} |")
    return int(any(fault in names for fault in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
