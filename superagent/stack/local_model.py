"""The small open model that the stack serves, with Ollama, when no key or URL is set."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from superagent.stack import ports, programs
from superagent.stack.errors import StackError
from superagent.stack.locks import locked
from superagent.stack.supervisor import say
from workers.llm.configuration import HOW_TO_CONFIGURE

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONTEXT_TOKENS = 8192
# Replies queue for one CPU, and reading a full context window on two cores takes minutes.
DEADLINES = "900,1800"
# The cpu build picks the processor's vector instructions when it starts.
OLLAMA = "ollama 0.24.* cpu*"
CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"

_SAFETENSORS_PARTS = re.compile(
    r"model[^/]*\.safetensors|(generation_|tokenizer_)?config\.json|tokenizer\.(json|model)"
    r"|special_tokens_map\.json|added_tokens\.json"
)
_CHOICES = "set SUPERAGENT_LOCAL_MODEL to a Hugging Face name, a folder of safetensors or a GGUF file"


@dataclass(frozen=True)
class LocalModel:
    argv: list[str]
    env: dict[str, str]  # For the server.
    client_env: dict[str, str]  # For the processes that call it.


def prepare(cache: Path, port: int) -> LocalModel:
    """Fetch and convert the model unless the cache has it, and say how to serve it on `port`."""
    choice = os.environ.get("SUPERAGENT_LOCAL_MODEL", "").strip() or DEFAULT
    source = _source(choice)
    say(
        f"No model key or URL is set, so the local model {choice} is used. It is for trying the product. "
        f"Real work needs a stronger model: {HOW_TO_CONFIGURE}."
    )
    name = re.sub(r"[^a-z0-9.]+", "-", Path(source).name.lower().removesuffix(".gguf"))[:60].strip("-.") or "local"
    folder = cache.absolute() / "models" / f"{name}-{_fingerprint(source)}"
    ollama = programs.install(cache, "ollama", [OLLAMA]) / "bin" / "ollama"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "lock"):
            if not (folder / "complete").exists():
                files = _local_files(source) if isinstance(source, Path) else _download(source, folder / "download")
                _convert(ollama, folder, name, files)
                (folder / "complete").touch()
            shutil.rmtree(folder / "download", ignore_errors=True)
    except OSError as error:
        raise StackError(f"Could not prepare the local model in {folder} ({error}): check the disk.") from error

    window = os.environ.get("SUPERAGENT_CONTEXT_TOKENS") or str(CONTEXT_TOKENS)
    return LocalModel(
        argv=[str(ollama), "serve"],
        env={**_server_env(folder, port), "OLLAMA_CONTEXT_LENGTH": window},
        client_env={
            "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
            **{f"SUPERAGENT_{part}_MODEL": name for part in ("WORKER", "ROUTER", "WATCHDOG")},
            "SUPERAGENT_CONTEXT_TOKENS": window,
            "SUPERAGENT_TOOL_CALLING": os.environ.get("SUPERAGENT_TOOL_CALLING") or "constrained",
            "SUPERAGENT_MODEL_DEADLINES": os.environ.get("SUPERAGENT_MODEL_DEADLINES") or DEADLINES,
            "SUPERAGENT_FREE_MODEL": name,
        },
    )


def choose_files(names: list[str]) -> list[str]:
    """Choose the files that Ollama needs: the safetensors with their settings, or else one GGUF."""
    parts = sorted(name for name in names if _SAFETENSORS_PARTS.fullmatch(name))
    if any(name.endswith(".safetensors") for name in parts):
        return parts
    whole = sorted(name for name in names if name.endswith(".gguf") and not re.search(r"mmproj|-of-\d+", name))
    preferred = [name for precision in ("q8_0", "q4_k_m") for name in whole if precision in name.lower()]
    return (preferred or whole)[:1]


def _source(choice: str) -> Path | str:
    """Return a local path, or a Hugging Face name: owner/repository, or owner/repository/file.gguf."""
    path = Path(choice).expanduser()
    if path.exists():
        return path.absolute()
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf)?", choice):
        return choice
    raise StackError(f"There is no model at {choice}: {_CHOICES}.")


def _fingerprint(source: Path | str) -> str:
    """Hash the source. The hash changes when local weights change, so that they are converted again."""
    files = _local_files(source) if isinstance(source, Path) else []
    stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr((str(source), stamps)).encode()).hexdigest()[:8]


def _local_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if names := choose_files([file.name for file in path.iterdir()]):
        return [path / name for name in names]
    raise StackError(f"{path} contains no model weights: {_CHOICES}.")


def _download(source: str, folder: Path) -> list[Path]:
    import huggingface_hub as hub  # Slow to load, and needed once.

    owner, repository, *named = source.split("/", 2)
    repository = f"{owner}/{repository}"
    for leftover in folder.rglob("*.incomplete"):  # Left by a download that was killed.
        leftover.unlink()
    try:
        names = named or choose_files(
            [file.rfilename for file in hub.model_info(repository, timeout=30).siblings or ()]
        )
        if not names:
            raise StackError(f"{repository} has no safetensors or GGUF weights: {_CHOICES}.")
        size = sum(hub.get_hf_file_metadata(hub.hf_hub_url(repository, name)).size or 0 for name in names)
        say(f"Downloading {source} ({size / 1e9:.1f} GB) from Hugging Face into {folder.parent}. This happens once.")
        return [Path(hub.hf_hub_download(repository, name, cache_dir=folder)) for name in names]
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise StackError(
            f"Could not download {source} from Hugging Face ({reason}): check the name, the network and the disk."
        ) from error


def _convert(ollama: Path, folder: Path, name: str, files: list[Path]) -> None:
    say("Converting the model for this machine, which takes a minute or two.")
    shutil.rmtree(folder / "store", ignore_errors=True)
    # Rewriting a file is mostly repeating it, which Ollama penalises by default.
    recipe: dict[str, object] = {"model": name, "stream": False, "parameters": {"repeat_penalty": 1.0}}
    if any(file.suffix == ".safetensors" for file in files):
        recipe["quantize"] = "q8_0"
    if any(file.name == "tokenizer_config.json" and b"<|im_start|>" in file.read_bytes() for file in files):
        # Without a template, Ollama only guesses the chat format.
        recipe["template"] = CHATML
    try:
        with _temporary_server(ollama, folder) as server:
            digests = {file.name: _upload(server, file) for file in files}
            answer = server.post("/api/create", json={**recipe, "files": digests})
    except httpx2.HTTPError as error:
        raise StackError(f"Ollama failed while converting the model: see {folder / 'convert.log'}.") from error
    if answer.is_error:
        raise StackError(f"Ollama cannot use the model {name} ({answer.text.strip()[:200]}): {_CHOICES}.")
    _drop_unused_blobs(folder / "store")


def _drop_unused_blobs(store: Path) -> None:
    """Delete the upload and its unquantized conversion, which are four times the size of the result."""
    manifests = "".join(file.read_text() for file in (store / "manifests").rglob("*") if file.is_file())
    for blob in (store / "blobs").iterdir():
        if blob.name.removeprefix("sha256-") not in manifests:
            blob.unlink()


def _upload(server: httpx2.Client, path: Path) -> str:
    with path.open("rb") as file:
        digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        file.seek(0)
        server.post(f"/api/blobs/{digest}", content=file).raise_for_status()
    return digest


@contextmanager
def _temporary_server(ollama: Path, folder: Path) -> Iterator[httpx2.Client]:
    port = next(ports.free_ports())
    transport = httpx2.HTTPTransport(retries=8)  # Connecting is retried for about a minute, while the server starts.
    # The shell ends the server when its input closes, which happens even if this process is killed.
    argv = ["/bin/sh", "-c", '"$0" serve & read _; kill -9 $!; wait', str(ollama)]
    with (
        (folder / "convert.log").open("w") as log,
        subprocess.Popen(
            argv, env=_server_env(folder, port), stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        ),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600, transport=transport) as server,
    ):
        yield server


def _server_env(folder: Path, port: int) -> dict[str, str]:
    return {
        "HOME": str(folder),  # Ollama writes a key there, and must not touch the user's own Ollama files.
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(folder / "store"),
        "OLLAMA_KEEP_ALIVE": "30m",
        # The import loses SmolLM2's pre-tokenizer rule. The old engine then splits each quote from the space before it,
        # and the model writes nonsense in JSON strings. The new engine's default rule works.
        "OLLAMA_NEW_ENGINE": "1",
        "OLLAMA_NO_CLOUD": "1",
    }
