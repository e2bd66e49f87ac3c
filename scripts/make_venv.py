"""The slow half of scripts/set-up: makes .venv, gets uv into it, and installs the locked dependencies."""

import fcntl
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PIP_RELEASE = "https://pypi.org/pypi/pip/json"


def set_up(purpose: str, wanted: str) -> None:
    stamp = VENV / f"ready-to-{purpose}"
    lock = os.open(ROOT, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if PYTHON.exists() and stamp.exists() and stamp.read_bytes() == os.fsencode(wanted):
        return  # another command did it while we waited
    print(f"Setting up {VENV}", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, clear=True, symlinks=True)
    if not (VENV / "bin" / "uv").exists():
        install_uv()
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    groups = [] if purpose == "test" else ["--no-dev"]
    # --inexact leaves uv itself, and whatever else the developer has added.
    sync = [VENV / "bin" / "uv", "sync", "--frozen", "--inexact", "--compile-bytecode", "--quiet", "--python", PYTHON]
    subprocess.run([*sync, *groups], cwd=ROOT, env={**environment, "UV_PROJECT_ENVIRONMENT": str(VENV)}, check=True)
    stamp.write_bytes(os.fsencode(wanted))


def install_uv() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = pip_wheel(Path(folder)) / "pip"  # pip runs from its wheel
        options = ["--quiet", "--disable-pip-version-check", "--force-reinstall"]
        subprocess.run([PYTHON, "-I", pip, "install", *options, "uv"], check=True)


def pip_wheel(folder: Path) -> Path:
    """The one that comes with Python, or else PyPI's: Debian and Ubuntu ship Python without it."""
    ensurepip = importlib.util.find_spec("ensurepip")
    if ensurepip and ensurepip.origin and (bundled := sorted(Path(ensurepip.origin).parent.glob("_bundled/pip-*.whl"))):
        return bundled[-1]
    with urllib.request.urlopen(PIP_RELEASE, timeout=60) as answer:
        url = next(file["url"] for file in json.load(answer)["urls"] if file["url"].endswith(".whl"))
    with urllib.request.urlopen(urllib.parse.urljoin(PIP_RELEASE, url), timeout=60) as answer:
        (folder / "pip.whl").write_bytes(answer.read())
    return folder / "pip.whl"


if __name__ == "__main__":
    try:
        set_up(*sys.argv[1:])
    except subprocess.CalledProcessError:
        sys.exit(f"Error: could not install the dependencies into {VENV}, for the reason above.")
    except OSError as error:
        sys.exit(f"Error: could not set up {VENV} ({error}): check the network and the folder's permissions.")
    except KeyboardInterrupt:
        sys.exit(130)
