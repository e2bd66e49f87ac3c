"""The manifests in k8s/, filled in and rendered as docs/guides/deploy.md tells ops to."""

import shutil
import subprocess
from pathlib import Path

import yaml

from superagent.stack import programs
from superagent.stack.home import cache_folder
from tests.stack import ROOT


def program(name: str) -> Path:
    specs = ["kubernetes-server", "kubernetes-client", "etcd"]
    return programs.install(cache_folder(), "kubernetes", specs) / "bin" / name


def render(folder: Path, overlay: str, *components: str, **secrets: str) -> list[dict]:
    shutil.copytree(ROOT / "k8s", folder / "k8s", ignore=shutil.ignore_patterns("*.env"))
    ours = folder / "k8s/overlays" / overlay
    subprocess.run([ROOT / "scripts/new-secrets", *["--servers"] * (overlay == "trial"), ours], check=True)
    made = dict(line.split("=", 1) for line in (ours / "secrets.env").read_text().splitlines())
    (ours / "secrets.env").write_text("".join(f"{name}={value}\n" for name, value in (made | secrets).items()))
    if components:
        kustomization = yaml.safe_load((ours / "kustomization.yaml").read_text())
        kustomization["components"] = [f"../../components/{name}" for name in components]
        (ours / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    done = subprocess.run([program("kubectl"), "kustomize", ours], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def of_kind(objects: list[dict], *kinds: str) -> dict[str, dict]:
    return {each["metadata"]["name"]: each for each in objects if each["kind"] in kinds}


def templates(objects: list[dict]) -> dict[str, dict]:
    """The pod of each workload."""
    workloads = of_kind(objects, "Deployment", "Job", "StatefulSet")
    return {name: workload["spec"]["template"] for name, workload in workloads.items()}


def selects(selector: dict, template: dict) -> bool:
    return selector.get("matchLabels", {}).items() <= template["metadata"]["labels"].items()
