import pytest


@pytest.fixture(autouse=True)
def _own_cache(settings, tmp_path):
    settings.REPOSITORY_CACHE = tmp_path / "mirrors"
