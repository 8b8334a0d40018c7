"""Fit random samples of every family, and exit 1 on a lower peak, a false refusal or too many ConvergenceErrors.

python scripts/sweep_families.py [--samples 500] [FAMILY ...]              data drawn from the family
python scripts/sweep_families.py --awkward [--samples 435] [FAMILY ...]    other data, regressions and options
"""

import argparse
import collections
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from awkward import OWN
from catalogue import EXAMPLES
from sweep import awkward_trial, sweep, trial

from thetahat.kernels.tiers import compiling


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--awkward", action="store_true")
    parser.add_argument("--samples", type=int)
    args = parser.parse_args()
    samples = args.samples or (435 if args.awkward else 500)
    totals = collections.Counter()
    for name in args.families or [*EXAMPLES, *(OWN if args.awkward else ())]:
        with compiling("patient"):  # most combinations of options come up too seldom to repay a kernel
            counts, faults = sweep(name, range(samples), awkward_trial if args.awkward else trial)
        print(f"{name}: {dict(counts)}, {len(faults)} faults", *faults[:3], sep="\n  ", flush=True)
        totals += counts + collections.Counter(faults=len(faults))
    print(dict(totals))
    return int(totals["faults"] > 0 or totals["not_converged"] > (0.02 if args.awkward else 0.001) * totals.total())


if __name__ == "__main__":
    sys.exit(main())
