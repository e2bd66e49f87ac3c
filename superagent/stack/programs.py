"""Finds the programs that the stack runs, and downloads missing ones from conda-forge."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from superagent.stack.errors import StackError
from superagent.stack.locks import locked

OLDEST_POSTGRES = 14  # The oldest that Django supports.
DOWNLOADED_POSTGRES = 18
BUBBLEWRAP_WITH_OVERLAYS = (0, 11)


def postgres(cache: Path, major: int | None = None) -> Path:
    """Return the folder of PostgreSQL's programs. Existing data needs the `major` version that made it."""
    on_path = shutil.which("postgres")
    candidates = [Path(on_path).resolve().parent] if on_path else []
    candidates += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)  # Debian keeps them off PATH
    for folder in candidates:
        found, _ = version(folder / "postgres")
        if (folder / "initdb").exists() and (found == major if major else found >= OLDEST_POSTGRES):
            return folder
    major = major or DOWNLOADED_POSTGRES
    return install(cache, f"postgresql-{major}", [f"postgresql {major}.*"]) / "bin"


def redis(cache: Path) -> Path:
    for name in ("valkey-server", "redis-server"):
        if (path := shutil.which(name)) and version(Path(path)) >= (6, 0):
            return Path(path).absolute()
    return install(cache, "valkey", ["valkey-server"]) / "bin" / "valkey-server"


def bubblewrap(cache: Path) -> Path | None:
    """Return the best available bubblewrap, or None if this is not Linux."""
    if sys.platform != "linux":
        return None
    on_path = shutil.which("bwrap")
    installed = Path(on_path).absolute() if on_path else None
    if installed and version(installed) >= BUBBLEWRAP_WITH_OVERLAYS:
        return installed
    try:
        downloaded = install(cache, "bubblewrap", ["bubblewrap >=0.11"]) / "bin" / "bwrap"
    except StackError:
        if installed:
            return installed
        raise
    # An AppArmor profile or the setuid bit can let the system's copy work where ours may not.
    trial = [str(downloaded), "--unshare-all", "--ro-bind", "/", "/", "true"]
    return installed if installed and subprocess.run(trial, capture_output=True).returncode else downloaded


def check_sandbox(cache: Path) -> tuple[Path | None, str]:
    """Return the bubblewrap to use, and an error message if no sandbox can start."""
    from workers.executor.sandbox import probe

    try:
        bwrap = bubblewrap(cache)
    except StackError as error:
        return None, f"{str(error).rstrip('.')}, or pass --no-sandbox to `superagent run`."
    return bwrap, probe(str(bwrap) if bwrap else None)


def version(program: Path) -> tuple[int, int]:
    """Return a program's major and minor version, or (0, 0) if it does not run."""
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0, 0
    match = re.search(rb"[ =](\d+)(?:\.(\d+))?", answer)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def install(cache: Path, name: str, specs: list[str]) -> Path:
    """Install the conda-forge packages `specs` if needed, and return their prefix. Programs are in its `bin`."""
    prefix = cache.absolute() / "programs" / name
    # Packages contain their prefix, so an install cannot be renamed into place. A marker file says that it is complete.
    marker = prefix / ".complete"
    wanted = "\n".join(specs)

    def complete() -> bool:
        return marker.is_file() and marker.read_text() == wanted

    if complete():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with locked(prefix.parent / f"{name}.lock") as lock:
        if complete():
            return prefix
        shutil.rmtree(prefix, ignore_errors=True)
        download = subprocess.run(
            [sys.executable, "-P", "-m", "superagent.stack.conda", cache / "conda", prefix, *specs],
            stdout=subprocess.PIPE,
            text=True,
            pass_fds=[lock.fileno()],  # The download keeps the lock if this process is killed.
        )
        if download.returncode:
            reason = " ".join(download.stdout.split())[:300].rstrip(".") or "interrupted"
            raise StackError(
                f"Could not download {name} from conda-forge ({reason}): check the network, or put it on PATH."
            )
        marker.write_text(wanted)
    return prefix
