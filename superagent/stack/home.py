"""The home folder, where a local stack keeps its data and secrets."""

import json
import os
import secrets
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from superagent.stack.errors import StackError


def cache_folder() -> Path:
    """Return the folder for downloaded programs and models, which all homes share."""
    return _folder("SUPERAGENT_CACHE", "~/.cache/superagent")


@dataclass(frozen=True)
class Secrets:
    admin_password: str
    admin_token: str
    executor_token: str
    flower_password: str
    postgres_password: str
    redis_password: str
    secret_key: str


class Home:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or _folder("SUPERAGENT_HOME", "~/.local/share/superagent")
        self.executor = self.path / "executor"
        self.logs = self.path / "logs"
        self.postgres = self.path / "postgres"
        self.repositories = self.path / "repositories"
        self.run = self.path / "run"
        self.storage = self.path / "storage"
        self.secrets_file = self.path / "secrets.json"
        self.status_file = self.run / "status.json"
        self.supervisor_lock = self.run / "supervisor.lock"
        self.users_lock = self.run / "users.lock"
        self.unseen_login = self.run / "unseen-login"

    def create(self) -> None:
        try:
            # An existing home keeps its mode, so each folder in it must be private too.
            for folder in (self.path, self.executor, self.logs, self.repositories, self.run, self.storage):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StackError(
                f"Cannot make the folder {error.filename} ({error.strerror}): set SUPERAGENT_HOME to one you can write."
            ) from error

    def postgres_version(self) -> int | None:
        """Return the major version that created the data. No other version can read it."""
        file = self.postgres / "PG_VERSION"
        return int(file.read_text()) if file.exists() else None

    def secrets(self) -> Secrets:
        """Read the secrets, which are generated on first use."""
        if not self.secrets_file.exists():
            if self.postgres.exists():
                raise StackError(f"{self.secrets_file} is missing: restore it, or delete {self.path} to start afresh.")
            fresh = Secrets(*(secrets.token_hex(32 if f.name == "secret_key" else 16) for f in fields(Secrets)))
            self._write_secrets(fresh)
        try:
            return Secrets(**json.loads(self.secrets_file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise StackError(
                f"{self.secrets_file} is damaged: restore it, or delete {self.path} to start afresh."
            ) from error

    def update_secrets(self, **changes: str) -> None:
        self._write_secrets(replace(self.secrets(), **changes))

    def _write_secrets(self, values: Secrets) -> None:
        write_private(self.secrets_file, json.dumps(asdict(values), indent=2), durable=True)


def write_private(path: Path, text: str, *, durable: bool = False) -> None:
    """Replace a file atomically with one that only its owner can read."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()
