"""Who may do what in a Project. Each level is a Django group, such as `shop:operator`, and includes those below it."""

from enum import IntEnum

from django.contrib.auth.models import User


class Level(IntEnum):
    NONE = 0
    VIEWER = 1  # sees its Tasks, and may ask about them
    OPERATOR = 2  # starts and steers Tasks
    APPROVER = 3  # decides Approvals
    ADMIN = 4  # decides those that were escalated

    def __str__(self) -> str:
        return self.name.lower()


def group_names(project: str) -> dict[str, Level]:
    return {f"{project}:{level}": level for level in Level if level}


def levels_of(user: User) -> dict[str, Level]:
    """A person's level in each Project that they belong to, by its name."""
    levels: dict[str, Level] = {}
    for group in user.groups.values_list("name", flat=True) if user.is_active else ():
        project = group.rpartition(":")[0]
        if level := group_names(project).get(group):
            levels[project] = max(level, levels.get(project, Level.NONE))
    return levels
