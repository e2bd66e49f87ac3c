import os

import pytest

from superagent.stack import connections, ports, postgres, programs
from superagent.stack.home import Home, cache_folder
from superagent.stack.supervisor import supervising


def starts(home):
    port = next(ports.free_ports())
    with supervising(home) as supervisor:
        supervisor.start(postgres.server(home, cache_folder(), port))
        supervisor.wait_for()
        return connections.check_database(postgres.url(home, port))


def test_it_starts_though_its_lock_file_names_a_stranger_and_where_user_namespaces_are_forbidden(tmp_path, monkeypatch):
    home = Home(tmp_path / "home")
    version = starts(home)
    (home.postgres / "postmaster.pid").write_text(f"1\n{home.postgres}\n")
    monkeypatch.setattr(postgres, "ROOT_WRAPPERS", [("false", 0), *postgres.ROOT_WRAPPERS[1:]])
    assert starts(home) == version
    assert home.postgres.stat().st_uid == (os.geteuid() or postgres.NOBODY)


@pytest.mark.slow
def test_a_downloaded_postgres_runs_and_its_data_keeps_that_version(tmp_path, monkeypatch):
    folder = programs.postgres(cache_folder(), programs.DOWNLOADED_POSTGRES)
    home = Home(tmp_path / "a hôme")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        assert starts(home) == f"PostgreSQL {programs.DOWNLOADED_POSTGRES}"
    assert starts(home) == f"PostgreSQL {programs.DOWNLOADED_POSTGRES}"
