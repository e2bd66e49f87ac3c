from concurrent.futures import ThreadPoolExecutor

import pytest

from superagent.stack import StackError, ports, programs


def test_a_program_on_path_is_used_and_nothing_is_downloaded(tmp_path, monkeypatch):
    server = tmp_path / "redis-server"
    server.write_text("#!/bin/sh\necho Redis server v=7.0.15 sha=00000000:0\n")
    server.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs.redis(tmp_path / "cache") == server
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_a_failed_download_is_one_sentence(tmp_path, monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://{ports.HOST}:{next(ports.free_ports())}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(StackError, match=r"^Could not download valkey from conda-forge \(.+\): check the network.*$"):
        programs.install(tmp_path, "valkey", ["valkey-server"])


@pytest.mark.slow
def test_two_installs_at_once_mend_an_interrupted_one_with_one_download(tmp_path, capfd):
    half = tmp_path / "programs" / "valkey" / "bin" / "valkey-server"
    half.parent.mkdir(parents=True)
    half.write_text("cut short")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: programs.install(tmp_path, "valkey", ["valkey-server"]), range(2)))
    assert programs.version(half) >= (7, 0)
    assert capfd.readouterr().err.count("Downloading valkey") == 1
