"""Stores artifacts and checkpoints in an S3-compatible bucket, so that hosts need no shared disk."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage

from tasks.errors import StorageAway

_connecting = threading.Lock()


class Bucket(S3Storage):
    def __init__(self, **options: Any) -> None:
        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=64,
            # Many stores other than Amazon's refuse the checksums that boto3 would add.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        super().__init__(client_config=config, transfer_config=TransferConfig(use_threads=False), **options)
        self._shared: Any = None

    @property
    def connection(self) -> Any:
        """Share one connection between threads. The default, one each, would load boto3's data hundreds of times."""
        with _connecting:
            self._shared = self._shared or super().connection
        return self._shared

    def _open(self, name: str, mode: str = "rb") -> File:
        with self._translating_errors():
            file = super()._open(name, mode)
            return file.open()  # Download now, so that a failure is reported as StorageAway.

    def _save(self, name: str, content: File) -> str:
        with self._translating_errors():
            return super()._save(name, content)

    def delete(self, name: str) -> None:
        with self._translating_errors():
            super().delete(name)

    def exists(self, name: str) -> bool:
        with self._translating_errors():
            return super().exists(name)

    def size(self, name: str) -> int:
        with self._translating_errors():
            return super().size(name)

    def listdir(self, name: str) -> tuple[list[str], list[str]]:
        with self._translating_errors():
            return super().listdir(name)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            reason = str(error).partition('"')[0].strip(" :.")  # The rest is a URL.
            raise StorageAway(
                f"The bucket {self.bucket_name} cannot be used ({reason}): check it, and SUPERAGENT_STORAGE_URL."
            ) from error
