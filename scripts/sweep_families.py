"""Fit 500 random samples of every family, and exit 1 on a missed maximum or too many ConvergenceErrors.

python scripts/sweep_families.py [--samples 500] [FAMILY ...]
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from catalogue import EXAMPLES
from sweep import sweep


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(EXAMPLES))
    parser.add_argument("--samples", type=int, default=500)
    args = parser.parse_args()
    passed = True
    for name in args.families:
        counts, faults = sweep(name, range(args.samples))
        print(f"{name}: {dict(counts)}, {len(faults)} faults", *faults[:3], sep="\n  ", flush=True)
        passed &= not faults and counts["not_converged"] < 0.001 * args.samples
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
