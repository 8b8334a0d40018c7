"""Time every public feature beside its fastest peer, and print the figures as Markdown tables.

python benchmarks/run.py [--only TOPIC ...] [--match TEXT] [--scale 0.1 1 10]
"""

import argparse
import gc
import importlib
import re
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from thetahat.kernels.tiers import compiling

TOPICS = sorted(path.stem.removeprefix("jobs_") for path in Path(__file__).parent.glob("jobs_*.py"))


def timed(call, budget):
    """The answer, and the least time of as many runs as fit in `budget` seconds. A long run is not repeated."""
    gc.collect()
    times = []
    while not times or (sum(times) < budget and len(times) < 20_000) or (len(times) < 3 and sum(times) < 10 * budget):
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


def multiple(times):
    return f"{times:,.0f}×" if times >= 20 else f"{times:.2g}×"


def measure(job, budget):
    """Our time, the fastest equal peer's over it, and the words on each peer that matters."""
    with compiling("always"):  # the steady state of a program that does this job often
        job.ours()
    answer, ours = timed(job.ours, budget)
    peers, words = {}, []
    for name, call in job.peers.items():
        try:
            theirs, seconds = timed(call, budget)
        except Exception as error:
            words.append(f"{name} fails ({type(error).__name__})")
            continue
        if agrees(job, answer, theirs):
            peers[name] = seconds / job.share
        else:
            words.append(f"{name} differs ({duration(seconds / job.share)})")
    if not peers:
        return ours, None, words
    best = min(peers, key=peers.get)
    return ours, peers[best] / ours, [f"{best} {duration(peers[best])}", *words]


def in_full(job, scale, budget):
    ours, ratio, words = measure(job, budget)
    target = f"{job.target:g}×" + " **missed**" * (ratio < job.target) if ratio and job.target and scale == 1 else ""
    read = duration(timed(lambda: [np.max(array) for array in job.data], 0.02)[1]) if job.data else ""
    return [job.name, duration(ours), "; ".join(words), multiple(ratio) if ratio else "", target, read]


def in_brief(job, budget):
    ours, ratio, _ = measure(job, budget)
    return duration(ours) + (f", {multiple(ratio)}" if ratio else "")


def chosen(topic, scale, args):
    """The jobs, each with a key that is the same at every scale."""
    seen = Counter()
    for job in importlib.import_module(f"jobs_{topic}").jobs(scale):
        seen[name := re.sub(r"\d[\d,]*", "", job.name)] += 1
        job.peers = {} if args.alone else job.peers
        if args.match.lower() in job.name.lower():
            yield (name, seen[name]), job


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument("--match", default="", help="only jobs with this text in their name")
    parser.add_argument("--scale", nargs="+", type=float, default=[1.0], help="multiples of the usual sizes")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds of repeats for each timing")
    parser.add_argument("--alone", action="store_true", help="skip the peers, which take long on large data")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    usual, *others = sorted(args.scale, key=lambda scale: scale != 1)
    head = ["Job", "thetahat", "Fastest peer", "Ratio", "Target", "One read", *(f"Size × {s:g}" for s in others)]
    for topic in args.only:
        brief = [{key: in_brief(job, args.budget) for key, job in chosen(topic, scale, args)} for scale in others]
        print(f"\n### {topic}\n\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
        for key, job in chosen(topic, usual, args):
            cells = in_full(job, usual, args.budget) + [column.get(key, "") for column in brief]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
