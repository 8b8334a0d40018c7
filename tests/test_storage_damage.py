"""A file that is damaged, hostile or too new gets a DataError, and none of it is run."""

import contextlib
import copy
import hashlib
import json
import pickle
import random
import warnings
import zipfile
import zlib
from pathlib import Path

import pytest
from stored_cases import CASES

import thetahat as th

RELEASED = zipfile.ZipFile(Path(__file__).parent / "stored" / "0.2.0.zip")


@pytest.fixture
def opened(tmp_path):
    def load(content):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return th.load(tmp_path / "file")

    return load


def saved(name, tmp_path, data=True):
    CASES[name].make(th).save(tmp_path / "fit.json", data=data)
    return json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)


BAD = {
    "empty": b"",
    "text": b"x,y\n1,2\n",
    "list": b"[1, 2]",
    "other JSON": b'{"a": 1}',
    "a table": b'{"format": 1, "rows": []}',
    "deep JSON": b"[" * 200_000,
    "deep key": b"\x80\x02}N" + b"\x85" * 100_000 + b"Ns.",
    "deep lists": b"\x80\x02" + b"]" * 100_000 + b"a" * 99_999 + b".",
    "doubling": b"\x80\x02N" + b"q\x00h\x00\x86" * 45 + b".",
    "doubling key": b"\x80\x02}N" + b"q\x00h\x00\x86" * 45 + b"Ns.",
    "cycle": b"\x80\x02]q\x00h\x00a.",
    "long bytes": b"\x80\x04\x8e" + (1 << 60).to_bytes(8, "little"),
    "broken zip": zlib.compress(bytes(1000))[:-5],
}


@pytest.mark.parametrize("name", BAD)
def test_what_is_no_saved_fit(name, opened):
    with pytest.raises(th.DataError, match="Cannot open"):
        opened(BAD[name])


def test_what_is_no_file(tmp_path):
    for path in (tmp_path, tmp_path / "absent.json", {"format": 2}):
        with pytest.raises(th.DataError):
            th.load(path)


@pytest.mark.parametrize(
    "program",
    [
        "cos\nmkdir\n(V{}\ntR.",
        "(V{}\nios\nmkdir\n.",
        "cbuiltins\ngetattr\n(cos\npath\nVos.mkdir\ntR(V{}\ntR.",
        "cthetahat.report.files\nwrite_text\n(V{}\nVtext\ntR.",
        "cthetahat\n_restore\n((dVkind\ncos\nmkdir\n(V{}\ntRstR.",
        "csklearn.datasets\nget_data_home\n(V{}\ntR.",
    ],
)
def test_a_pickle_is_not_run(program, opened, tmp_path):
    with pytest.raises(th.DataError):
        opened(program.format(tmp_path / "ran").encode())
    assert not (tmp_path / "ran").exists()


def test_formulas_are_not_run(opened, tmp_path):
    code = f"__import__('os').mkdir({str(tmp_path / 'ran')!r})"
    own, regression = saved("own", tmp_path), saved("transforms", tmp_path)
    del own["checksum"], regression["checksum"]
    regression["formulas"][0]["factors"][0]["text"] = code
    next(step for step in own["family"]["steps"] if step[0] == "symbol")[1] = code
    for form in (own, regression):
        with pytest.raises(th.DataError):
            opened(form).predict(CASES["transforms"].new)
    assert not (tmp_path / "ran").exists()


def test_a_later_format_and_a_changed_digit(opened, tmp_path):
    form = saved("sample", tmp_path)
    assert opened(dict(reversed(form.items()))).loglik == form["loglik"]
    others = {key: value for key, value in form.items() if key != "checksum"}
    compact = json.dumps(others, sort_keys=True, separators=(",", ":"))
    assert form["checksum"] == hashlib.sha256(compact.encode()).hexdigest()
    with pytest.raises(th.DataError, match=r"format 3.*Upgrade"):
        opened(form | {"format": 3})
    with pytest.raises(th.DataError, match="Upgrade"):
        pickle.loads(pickle.dumps(th.dist("poisson", mu=1), protocol=0).replace(b"I2\n", b"I3\n"))
    with pytest.raises(th.DataError, match="checksum"):
        opened(form | {"loglik": form["loglik"] + 1e-9})


@pytest.mark.parametrize("name", ["own", "transforms", "estimator classifier"])
def test_a_pickle_that_is_cut_short_or_garbled(name, opened):
    whole, rng = RELEASED.read(f"{name}.pkl"), random.Random(0)
    for _ in range(30):
        place = rng.randrange(len(whole))
        with pytest.raises(th.DataError):
            opened(whole[:place])
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(th.DataError):  # a pickle has no checksum
            opened(whole[:place] + rng.randbytes(1) + whole[place + 1 :])


@pytest.mark.parametrize("data", [False, True])
@pytest.mark.parametrize("name", ["own", "second formula", "labels prior", "vectors"])
def test_any_field_may_be_wrong(name, data, opened, tmp_path):
    """It either opens or is refused, and raises nothing else."""
    form, rng, refused = saved(name, tmp_path, data), random.Random(0), 0
    del form["checksum"]
    for _ in range(60):
        holder = changed = copy.deepcopy(form)
        key = rng.choice(list(holder))
        while holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.7:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = rng.choice([None, "text", -1, 10**30, [], {}, [[1.5]]])
        try:
            with warnings.catch_warnings(action="ignore"):
                opened(changed)
        except th.DataError:
            refused += 1
    assert refused > 20
