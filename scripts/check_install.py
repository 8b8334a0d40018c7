"""Install a wheel, and the repository by its git URL, in clean environments, and run the main job from each."""

import json
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def check(requirement, folder):
    venv.create(folder, with_pip=True)
    shutil.copy(ROOT / "examples" / "nile.csv", folder)
    subprocess.run([folder / "bin/pip", "install", "--quiet", requirement], check=True, cwd=folder)
    command = [folder / "bin/thetahat", "fit", "nile.csv", "--column", "volume", "--family", "gev", "--json"]
    result = json.loads(subprocess.run(command, check=True, cwd=folder, stdout=subprocess.PIPE).stdout)
    assert (result["n"], result["status"]) == (100, "interior"), result
    print(f"The main job runs from {requirement}")


with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", scratch, ROOT], check=True)
    check(next(Path(scratch).glob("*.whl")), Path(scratch) / "from-wheel")
    check(f"git+{ROOT.as_uri()}", Path(scratch) / "from-git")
