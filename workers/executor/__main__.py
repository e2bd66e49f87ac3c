import argparse
import logging
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from .reporter import Reporter
from .server import Server
from .service import Executor


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("executor", description="Holds workspaces and runs commands for Workers.")
    parser.add_argument("--root", type=Path, required=True, help="the folder for workspaces")
    parser.add_argument("--port", type=int, required=True, help="the port on which Workers call it")
    parser.add_argument("--host", default="127.0.0.1", help="the address at which Workers call it")
    parser.add_argument("--name", required=True, help="its name in the record")
    parser.add_argument("--url", required=True, help="the address of web, to which it reports")
    parser.add_argument("--bwrap", help="the bubblewrap program, if not the one on PATH")
    parser.add_argument("--hide", type=Path, action="append", default=[], help="a folder that no sandbox may see")
    options = parser.parse_args(argv)
    token = os.environ.pop("SUPERAGENT_EXECUTOR_TOKEN", "")
    if not token:
        sys.exit("Set SUPERAGENT_EXECUTOR_TOKEN to the token that web and the Workers have.")

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    executor = Executor(options.root, options.bwrap, options.hide)
    if executor.problem:
        logging.warning(executor.problem)
    try:
        server = Server((options.host, options.port), executor, token)
    except OSError as error:
        sys.exit(f"The executor cannot listen on port {options.port}: {error.strerror}.")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    own_url = f"http://{options.host}:{server.server_port}"
    Reporter(executor, name=options.name, own_url=own_url, web_url=options.url, token=token).run()


if __name__ == "__main__":
    main()
