"""Who does a thing: a person, or a part of the platform."""

from dataclasses import dataclass

from django.contrib.auth.models import User


@dataclass(frozen=True)
class Actor:
    name: str
    user: User | None = None

    @classmethod
    def of(cls, user: User) -> "Actor":
        return cls(user.get_username(), user)

    @property
    def is_admin(self) -> bool:
        return self.user is not None and self.user.is_superuser


WORKER = Actor("worker")
SWEEP = Actor("sweep")
EXECUTOR = Actor("executor")
INSTALLER = Actor("installer")
