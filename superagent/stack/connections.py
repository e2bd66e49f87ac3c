"""Connection tests for the database and the broker, with one-sentence errors."""

from urllib.parse import urlsplit

from superagent.stack.errors import StackError


def check_database(url: str) -> str:
    """Return the server's name and version."""
    import psycopg

    if not url.startswith(("postgres://", "postgresql://")):
        raise StackError("DATABASE_URL must look like postgresql://user:password@host:5432/name.")
    try:
        with psycopg.connect(url, connect_timeout=5) as connection:
            return f"PostgreSQL {connection.info.server_version // 10_000}"
    except psycopg.ProgrammingError as error:  # Its message quotes the URL, including the password.
        raise StackError("DATABASE_URL is not a valid PostgreSQL URL: check its escapes and options.") from error
    except psycopg.Error as error:
        raise StackError(
            f"Cannot use the database at {address(url)} ({_reason(error)}): start it, or correct DATABASE_URL."
        ) from error


def check_broker(url: str) -> str:
    """Return the server's name and version."""
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    try:
        with redis.Redis.from_url(url, socket_timeout=5, retry=Retry(NoBackoff(), 0)) as client:
            facts = client.info()
    except ValueError as error:
        raise StackError("REDIS_URL must look like redis://:password@host:6379/0.") from error
    except redis.RedisError as error:
        raise StackError(
            f"Cannot use Redis at {address(url)} ({_reason(error)}): start it, or correct REDIS_URL."
        ) from error
    return f"Valkey {facts['valkey_version']}" if "valkey_version" in facts else f"Redis {facts['redis_version']}"


def address(url: str) -> str:
    """Return a URL's host and port, which are safe to show."""
    return urlsplit(f"//{url.rpartition('@')[2].rpartition('://')[2]}").netloc or "its local socket"


def _reason(error: Exception) -> str:
    return str(error).partition("\n")[0].rpartition("failed: ")[2].strip().rstrip(".")
