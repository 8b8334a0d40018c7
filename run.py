"""Work from a fresh clone with nothing but Python and pip. Each command first sets up .venv, if it must.

python run.py fit examples/nile.csv --column volume --family gev    any thetahat command
python run.py test [PYTEST ARGUMENTS]                               the tests
python run.py setup [EXTRA ...]                                     only the set-up
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up(extras):
    """Install the project with these extras, unless that was done for this pyproject.toml."""
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True)
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamps = [HOME / f"installed-{digest}-{extra}" for extra in extras]
    if not all(stamp.exists() for stamp in stamps):
        print("Installing into .venv ...", file=sys.stderr)
        command = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{','.join(extras)}]"]
        if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
            sys.exit("The installation failed.")
        for stamp in stamps:
            stamp.touch()


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("thetahat needs Python 3.11 or later.")
    if arguments[:1] == ["setup"]:
        return set_up(arguments[1:] or ["all"])
    if arguments[:1] == ["test"]:
        set_up(["test"])
        return subprocess.call(
            [PYTHON, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4", *arguments[1:]], cwd=ROOT
        )
    set_up(["plot", "excel"])
    return subprocess.call([PYTHON, "-m", "thetahat", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
