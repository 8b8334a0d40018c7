"""Text is read as arithmetic, within limits, and is never run."""

import contextlib
import math
import random

import pytest
from scipy import special

import thetahat as th
from thetahat.kernels.rows import evaluate
from thetahat.symbolic.parse import DEEPEST, FUNCTIONS, LARGEST_EXPONENT, LONGEST, MOST_OPERATORS, parse


def value(text, **values):
    return float(evaluate(parse(text, values), values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2*x - 6/x/2", 6),
        ("-x**2", -9),
        ("2^x^2", 512),
        ("2**-1 + +x", 3.5),
        ("1.5e1 − .5 + 2.", 16.5),
        ("x\n  * pi\t/ e", 3 * math.pi / math.e),
        ("where(x <= 3, 1, 2) + where(x > 3, 10, 20) + where(x == 3, 100, 200)", 121),
        ("max(x, 5) - min(x, 5)", 2),
        ("(-x)**3 + (-x)**100 / 3**100", -26),
        ("1/0", math.inf),
    ],
)
def test_arithmetic(text, expected):
    assert value(text, x=3) == pytest.approx(expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_matches_scipy_or_math(name):
    other = {"abs": abs, "max": max, "min": min, "ln": math.log, "binomial": special.binom, "sign": lambda a: 1}
    function = other.get(name) or getattr(special, name, None) or getattr(math, name)
    for args in [(2.5, 0.7)] if name in ("beta", "binomial", "max", "min") else [(0.7,), (3.5,), (1e-3,)]:
        assert value(f"{name}({', '.join(map(str, args))})") == pytest.approx(function(*args), rel=1e-12, abs=0)


def test_a_name_can_be_a_keyword_a_function_or_anything_in_backticks():
    assert value(
        "lambda * gamma(gamma) + θ + `a b'); c`", **{"lambda": 2, "gamma": 4, "θ": 1, "a b'); c": 5}
    ) == pytest.approx(18)


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "x +", "(x", "x)", "2x", "x x", "2(x)", "()", "x, x", "x = 1", "x < 1", "x // 2", "x % 2", "x @ x"),
        *("x.real", "x[0]", "[x]", "{x}", "'x'", 'f"{x}"', "x; x", "x # note", "x\\\n+ 1", "x\0", "`x", "0x10", "1j"),
        *("lambda: x", "x if x else x", "not x", "(y := x)", "(x for x in x)", "True", "1_000", "x²", "w0", "1e999"),
        *("exp", "exp()", "exp(x, x)", "exp(*x)", "exp(**x)", "exp(a=x)", "exp(x)(x)", "where(x, 1, 2)"),
        *("where(0 < x < 1, 1, 2)", "eval(x)", "__import__(os)", "x.__class__.__mro__", None, 3, b"x"),
    ],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(th.DataError):
        parse(text, ["x"])


def test_code_is_never_run(tmp_path):
    code = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    for declaration in ({"density": code}, {"loss": "x", "support": (code, 1)}, {"loss": "x*x", "start": {"a": code}}):
        with pytest.raises(th.DataError):
            th.family("hostile", **declaration)
    assert value(f"2 * `{code}`", **{code: 4}) == 8  # as a name, it stays out of the generated source too
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("x" + " " * LONGEST, "characters"),
        ("x+" * 10**6, "characters"),
        ("(" * 900 + "x" + ")" * 900, "nest"),
        ("-" * 1900 + "x", "nest"),
        ("exp(" * DEEPEST + "x" + ")" * DEEPEST, "nest"),
        ("x" + "**x" * 600, "nest"),
        ("x" + "+x" * (MOST_OPERATORS + 1), "operators"),
        ("9**9**9**9", "exponent"),
        (f"x**{LARGEST_EXPONENT + 1}", "exponent"),
        (f"x**-{LARGEST_EXPONENT + 1}", "exponent"),
        ("((2**60)**60)**60", "exponent"),
        ("(1 + exp(x**60))**60", "exponent"),
        ("2**(1/0)", "exponent"),
        ("9" * 1900, "too large"),
        ("1e999999999999", "too large"),
    ],
    ids=range(15),
)
def test_limits(text, why):
    with pytest.raises(th.DataError, match=why):
        parse(text, ["x"])


def test_text_at_the_limits_is_read():
    assert value("x" + " " * (LONGEST - 1), x=2) == 2
    assert value(f"x**{LARGEST_EXPONENT}", x=2) == 2.0**LARGEST_EXPONENT
    assert value("+".join(["x"] * MOST_OPERATORS), x=2) == 2 * MOST_OPERATORS  # a long sum is not nested
    expected = 0.05
    for _ in range(DEEPEST - 1):
        expected = math.sinh(expected)  # each level uses its argument twice
    assert value("sinh(" * (DEEPEST - 1) + "x" + ")" * (DEEPEST - 1), x=0.05) == pytest.approx(expected)
    assert value("*".join(["99999999999**20"] * 50)) == math.inf


def test_random_text_is_read_or_refused_and_nothing_else():
    rng, read = random.Random(1), 0
    words = [*"x01(())+-*/,<.`^ ", "**", "exp(", "where(", "max(", "1e308", "inf", "0.0", "==", "x", "x"]
    for _ in range(20_000):
        with contextlib.suppress(th.DataError):
            assert parse("".join(rng.choices(words, k=rng.randint(1, 7))), ["x"]).symbols <= {"x"}
            read += 1
    assert read > 500
