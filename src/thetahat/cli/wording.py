"""The library's advice, which names Python, as the options that a user of the command would type."""

import functools
import re

_REWRITES = [
    (re.compile(pattern), text)
    for pattern, text in (
        (r"th\.dist\('normal', mu=0, sigma=([\d.]+)\)", r"normal(0, \1)"),
        (r"\bprior=\{name: \.\.\.\}", "--prior 'NAME=...'"),
        (r"\bprior=\{['\"](.+?)['\"]: (\w+\([^()]*\))\}", r"--prior '\1=\2'"),
        (r"\bprior=(\w+\([^()]*\))", r"--prior '\1'"),
        (r"th\.dist\(['\"](\w+)['\"], ", r"\1("),
        (r"th\.dist\(\.\.\.\)", "distribution"),
        (r"\bfixed=\{'(\w+)': \.\.\.[^}]*\}", r"--fixed \1=VALUE"),
        (r"option of method='bootstrap'", "option of --interval bootstrap"),
        (r"\bmethod=['\"](\w+)['\"]", r"--method \1"),
        (r'set kind to "(\w+)"', r"pass --kind \1"),
        (r"\brounding=(?=\d)", "--rounding "),
        (r"give it as censored(?: with th\.Censored)?", "give it as censored, with --event, --detected or --lower"),
        (r"\btruncation=\((\d+), None\)", r"--truncate-low \1"),
        (r"\bsupport=\('?(\w+)'?, '?(\w+)'?\)", r"--support \1,\2"),
        (r"\b(normalize|conditional|discrete)=True", r"--\1"),
        (r"\b(trials|offset)=(\d)", r"--\1 \2"),
        (r"\b(trials|offset|event)=(?![\w'\"])", r"--\1"),
        (r"\b(needs|takes no) trials\b", r"\1 --trials"),
        (r"in formulas=\{name: '~ x'\}", "as a second formula, 'NAME ~ x'"),
        (r"`at`|\bat=, as for fit\.predict", "--at"),
        (r"as text: target= one of", "with --target: one of"),
        (r"with target=, as text in", "with --target, a formula in"),
        (r"\btime_limit=", "--time-limit"),
        (r'The prior \{"(\w+)": (\w+\([^()]*\))\}', r"The option --prior '\1=\2'"),
        (r"The prior (dirichlet\([^()]*\)) would", r"The option --prior '\1' would"),
        (r"th\.estimator\(\.\.\., target='(.*?)'\)", r"--estimator 'mle(family=..., target=\1)'"),
        (r" Use fit\.predict\(new\) for", " Use --predict for"),
        (r"a fit of Dask data gathers", "a streamed file gives"),
        (r"call \.compute\(\) on them first", "put them in one file and leave out --stream and --scheduler"),
        (r"\bDask data\b", "a streamed file"),
        (r" For more columns, use th\.regress_xy\.", ""),
        (r"\bth\.(fit|compare|regress|study|derive)\b", r"'thetahat \1'"),
    )
]


@functools.lru_cache(maxsize=256)  # many groups fail for one reason
def for_command(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text
