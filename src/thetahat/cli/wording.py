"""The library's advice, which names Python, as the options that a user of the command would type.

Only the library's own words are reworded: nothing that a message quotes, and nothing that the user typed or that a
file holds. Errors from reading a file are written for the command, and do not come here.
"""

import contextlib
import contextvars
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

Texts = Sequence[Iterable[str | None]]

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_users_texts: contextvars.ContextVar[list[Texts]] = contextvars.ContextVar("users_texts")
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
        (r"Saving with data=True", "--save-data"),
        (r" For more columns, use th\.regress_xy\.", ""),
        (r"\bth\.(fit|compare|regress|study|derive)\b", r"'thetahat \1'"),
    )
]
_ANY_REWRITE = re.compile("|".join(pattern.pattern for pattern, _ in _REWRITES))


@contextlib.contextmanager
def respecting(arguments: Sequence[str]) -> Iterator[None]:
    """Around one run of the command, with these arguments."""
    token = _users_texts.set([[arguments]])
    try:
        yield
    finally:
        _users_texts.reset(token)


def respect(texts: Texts) -> None:
    """Add a file's names and labels, which may yet grow, to the text that is never reworded in this run."""
    _users_texts.get([]).append(texts)


def substituted(pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], message: str, count: int = 0) -> str:
    """As `pattern.sub`, but not within quotation marks."""
    quoted = [match.span() for match in _QUOTED.finditer(message)]
    matches = [one for one in pattern.finditer(message) if not any(start < one.start() < end for start, end in quoted)]
    for match in reversed(matches[: count or None]):
        message = message[: match.start()] + replace(match) + message[match.end() :]
    return message


def _reworded(template: str, match: re.Match[str]) -> str:
    """The words stay if the message has them as part of something that the user wrote."""
    texts = (text for group in _users_texts.get([]) for listed in group for text in listed)
    is_users = any(text and match[0] in text and text in match.string for text in texts)
    return match[0] if is_users else match.expand(template)


def for_command(message: str) -> str:
    for pattern, template in _REWRITES if _ANY_REWRITE.search(message) else ():
        message = substituted(pattern, functools.partial(_reworded, template), message)
    return message
