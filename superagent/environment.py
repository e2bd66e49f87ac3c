"""The platform's environment variables. Those for models are in `workers.llm`, and for folders in `stack.home`."""

import os
import re
from importlib.util import find_spec
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from superagent.stack.errors import StackError
from superagent.stack.home import Home
from superagent.stack.status import running


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SUPERAGENT_", env_ignore_empty=True)

    database_url: str = Field("", validation_alias="DATABASE_URL")
    redis_url: str = Field("", validation_alias="REDIS_URL")
    sentry_dsn: str = Field("", validation_alias="SENTRY_DSN")
    secret_key: str = ""
    old_secret_keys: str = ""
    public_url: str = ""
    storage_url: str = ""
    retention_days: str = "0"
    executor_token: str = ""
    flower_url: str = ""
    admin_password: str = ""
    admin_token: str = ""
    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: str = ""
    oidc_groups_claim: str = ""

    @classmethod
    def load(cls) -> Self:
        """Read the variables. Missing ones come from the running local stack, unless another database is named."""
        environment, home = cls(), Home()
        if environment.database_url and environment.redis_url and environment.secret_key:
            return environment
        if (stack := running(home)) and environment.database_url in ("", stack.database_url):
            secrets = home.secrets()
            environment.database_url = stack.database_url
            environment.redis_url = environment.redis_url or stack.redis_url
            environment.public_url = environment.public_url or stack.url
            environment.secret_key = environment.secret_key or secrets.secret_key
            environment.executor_token = environment.executor_token or secrets.executor_token
        return environment

    def retention(self) -> int:
        if not re.fullmatch(r"[0-9]{1,5}", self.retention_days):
            raise StackError("SUPERAGENT_RETENTION_DAYS must be a whole number of days, or 0 to keep everything.")
        return int(self.retention_days)

    def check_single_sign_on(self) -> None:
        if not self.oidc_issuer.startswith(("https://", "http://")):
            raise StackError("SUPERAGENT_OIDC_ISSUER must look like https://login.example.org.")
        if not (self.oidc_client_id and self.oidc_client_secret):
            raise StackError("Single sign-on needs SUPERAGENT_OIDC_CLIENT_ID and SUPERAGENT_OIDC_CLIENT_SECRET too.")
        if find_spec("mozilla_django_oidc") is None:
            raise _missing_extra("Single sign-on", "oidc")

    def bucket_options(self) -> dict[str, str | None]:
        """Convert SUPERAGENT_STORAGE_URL to options for django-storages."""
        try:
            url = urlsplit(self.storage_url)
            query = dict(parse_qsl(url.query, strict_parsing=True))
            endpoint = urlsplit(query.get("endpoint", "https://amazon"))
            if not (
                url.scheme == "s3"
                and url.hostname
                and url.port is None
                and "@" not in url.path
                and bool(url.username) == bool(url.password)
                and query.keys() <= {"endpoint", "region"}
                and endpoint.scheme in ("http", "https")
                and endpoint.hostname
            ):
                raise ValueError
        except ValueError:
            raise StackError(
                "SUPERAGENT_STORAGE_URL must look like s3://key:secret@bucket/folder?endpoint=URL&region=NAME, "
                "where all but the bucket is optional, and a / in the secret is written %2F."
            ) from None
        if find_spec("storages") is None:
            raise _missing_extra("SUPERAGENT_STORAGE_URL", "s3")
        return {
            "bucket_name": url.hostname,
            "location": unquote(url.path).strip("/"),
            "access_key": unquote(url.username or "") or None,
            "secret_key": unquote(url.password or "") or None,
            "endpoint_url": query.get("endpoint"),
            "region_name": query.get("region"),
        }

    def wants_traces(self) -> bool:
        """Check whether an endpoint is set in OpenTelemetry's standard variables."""
        if not any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")):
            return False
        if not (find_spec("opentelemetry") and find_spec("opentelemetry.exporter")):
            raise _missing_extra("OTEL_EXPORTER_OTLP_ENDPOINT", "otel")
        return True

    @classmethod
    def variable(cls, field: str) -> str:
        return str(cls.model_fields[field].validation_alias or f"SUPERAGENT_{field.upper()}")


def _missing_extra(feature: str, extra: str) -> StackError:
    command = f".venv/bin/uv sync --frozen --inexact --no-dev --extra {extra}"
    return StackError(f"{feature} needs the extra `{extra}`: in the checkout, run `{command}`.")
