from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar


@dataclass(frozen=True)
class StepData:
    KIND: ClassVar[str]

    def stored(self) -> dict[str, Any]:
        """Return the row's `data`. Few Steps have the fields after KW_ONLY, so those are stored only when set."""
        unset = {each.name for each in fields(self) if each.kw_only and getattr(self, each.name) == each.default}
        return {name: value for name, value in asdict(self).items() if name not in unset}

    @property
    def words(self) -> str:
        """The Step's main text, which a reference to it stands for."""
        return getattr(self, "text", "")


@dataclass(frozen=True)
class Image:
    """An image that a model is shown. `file` is its name in storage."""

    file: str
    media_type: str
    width: int
    height: int
