"""The environment variables of the platform. Those of the models are in `workers.llm`."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SUPERAGENT_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".local/share/superagent")
    cache: Path = Field(default_factory=lambda: Path.home() / ".cache/superagent")
    database_url: str = Field("", validation_alias="DATABASE_URL")
    redis_url: str = Field("", validation_alias="REDIS_URL")
    sentry_dsn: str = Field("", validation_alias="SENTRY_DSN")
    secret_key: str = ""
    public_url: str = ""
    executor_token: str = ""
    flower_url: str = ""
