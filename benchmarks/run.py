"""Time every public feature beside its fastest peer, and print the figures as Markdown tables.

python benchmarks/run.py [--only TOPIC ...] [--match TEXT] [--scale 0.1 1 10]
"""

import argparse
import gc
import importlib
import time
import warnings
from pathlib import Path

import numpy as np

from thetahat.kernels.tiers import compiling

TOPICS = sorted(path.stem.removeprefix("jobs_") for path in Path(__file__).parent.glob("jobs_*.py"))


def timed(call, budget):
    """The answer, and the least time of as many runs as fit in `budget` seconds. The first may compile."""
    gc.collect()
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 2000) or (len(times) < 3 and times[-1] < 3 * budget):
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
    return answer, min(times)


def agrees(job, ours, theirs):
    if job.rtol is None:
        return True
    theirs = np.ravel(np.asarray(theirs, dtype=float))
    ours = np.ravel(np.asarray(ours, dtype=float))[: len(theirs) if job.share < 1 else None]
    return ours.shape == theirs.shape and bool(np.abs(ours - theirs).max() <= job.rtol * np.abs(ours).max())


def duration(seconds):
    return f"{seconds:,.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def measure(job, budget, with_target):
    with compiling("always"):  # the steady state of a program that does this job often
        job.ours()
    answer, ours = timed(job.ours, budget)
    peers, others = {}, []
    for name, call in job.peers.items():
        try:
            theirs, seconds = timed(call, budget)
        except Exception as error:
            others.append(f"{name} fails ({type(error).__name__})")
            continue
        if agrees(job, answer, theirs):
            peers[name] = seconds / job.share
        else:
            others.append(f"{name} differs ({duration(seconds / job.share)})")
    ratio = target = ""
    if peers:
        best = min(peers, key=peers.get)
        others.insert(0, f"{best} {duration(peers[best])}")
        times = peers[best] / ours
        ratio = f"{times:,.0f}×" if times >= 20 else f"{times:.2g}×"
        if job.target and with_target:
            target = f"{job.target:g}×" + (" **missed**" if times < job.target else "")
    read = duration(timed(lambda: [np.max(array) for array in job.data], 0.02)[1]) if job.data else ""
    return "| " + " | ".join([job.name, duration(ours), "; ".join(others), ratio, target, read]) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument("--match", default="", help="only jobs with this text in their name")
    parser.add_argument("--scale", nargs="+", type=float, default=[1.0], help="multiples of the usual sizes")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds of repeats for each timing")
    parser.add_argument("--alone", action="store_true", help="skip the peers, which take long on large data")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for topic in args.only:
        print(
            f"\n### {topic}\n\n| Job | thetahat | Fastest peer | Ratio | Target | One read |\n|---|---|---|---|---|---|"
        )
        for scale in args.scale:
            for job in importlib.import_module(f"jobs_{topic}").jobs(scale):
                job.peers = {} if args.alone else job.peers
                if args.match.lower() in job.name.lower():
                    print(measure(job, args.budget, scale == 1), flush=True)


if __name__ == "__main__":
    main()
