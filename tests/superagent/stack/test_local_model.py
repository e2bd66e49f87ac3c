import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from superagent.stack.errors import StackError
from superagent.stack.home import cache_folder
from superagent.stack.local_model import choose_files, prepare
from workers.llm import Message, Request, ToolSchema, complete, configured

FINISH = {"name": "finish", "parameters": {"properties": {"good": {"type": "boolean"}}, "required": ["good"]}}


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (
            ["README.md", "config.json", "model.safetensors", "onnx/model.onnx", "tokenizer.json", "m.gguf"],
            ["config.json", "model.safetensors", "tokenizer.json"],
        ),
        (["config.json", "m-f16.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf"], ["m-Q8_0.gguf"]),
        (["mmproj-Q8_0.gguf", "m-Q8_0-00001-of-00002.gguf", "m-Q2_K.gguf"], ["m-Q2_K.gguf"]),
        (["config.json", "pytorch_model.bin"], []),
    ],
)
def test_only_the_files_that_ollama_needs_are_chosen(names, chosen):
    assert choose_files(names) == chosen


@pytest.mark.parametrize(
    ("place", "why"), [("missing.gguf", "There is no model at"), ("", "contains no model weights")]
)
def test_a_path_with_no_model_is_refused_before_any_download(tmp_path, monkeypatch, place, why):
    monkeypatch.setenv("SUPERAGENT_LOCAL_MODEL", str(tmp_path / place))

    with pytest.raises(StackError, match=f"{why}.*SUPERAGENT_LOCAL_MODEL"):
        prepare(tmp_path / "cache", 1)
    assert not (tmp_path / "cache").exists()


@pytest.fixture
def cache(tmp_path):
    """A cache with no models, which shares the downloaded programs."""
    programs = cache_folder() / "programs"
    programs.mkdir(parents=True, exist_ok=True)
    (tmp_path / "my caché").mkdir()
    (tmp_path / "my caché" / "programs").symlink_to(programs)
    return tmp_path / "my caché"


@pytest.mark.slow
def test_a_file_that_is_not_a_model_is_refused_and_not_cached(cache, tmp_path, monkeypatch):
    (tmp_path / "notes.gguf").write_text("Not weights.")
    monkeypatch.setenv("SUPERAGENT_LOCAL_MODEL", str(tmp_path / "notes.gguf"))

    for _ in range(2):
        with pytest.raises(StackError, match="Ollama cannot use the model notes"):
            prepare(cache, 1)


@pytest.mark.slow
def test_two_homes_download_a_model_once_and_it_answers_with_a_call(cache, monkeypatch, capsys):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "DEEPSEEK_", "SUPERAGENT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SUPERAGENT_LOCAL_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    with ThreadPoolExecutor() as pool:
        local, other = pool.map(prepare, [cache, cache], [port, port])

    said = capsys.readouterr().err
    assert local == other
    assert said.count("(0.3 GB)") == 1
    assert "Real work needs a stronger model" in said
    assert sum(file.stat().st_size for file in (cache / "models").rglob("*")) < 200e6

    for name, value in local.client_env.items():
        monkeypatch.setenv(name, value)
    model = configured("worker")
    with subprocess.Popen(local.argv, env=local.env) as server:
        try:
            while not listens(port):
                assert server.poll() is None
                time.sleep(0.1)
            request = Request("", [Message.user("Is the sun warm?")], [ToolSchema(**{"description": "", **FINISH})])
            reply = complete(model, request)
        finally:
            server.terminate()
    assert [(call.name, list(call.arguments)) for call in reply.calls] == [("finish", ["good"])]
    assert reply.usage.cost == 0


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
