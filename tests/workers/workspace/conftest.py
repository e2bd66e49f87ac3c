import threading

import pytest

from tasks.actions.execution import executors
from workers.executor import protocol, service
from workers.executor.server import Server


@pytest.fixture
def executor(tmp_path, bwrap, settings):
    """It is named `new 一`, and has yet to report."""
    settings.EXECUTOR_TOKEN = "token"
    served = service.Executor(tmp_path / "executor", bwrap, ())
    with Server(("127.0.0.1", 0), served, "token", "new 一") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        served.report_as = lambda name, version=protocol.VERSION: executors.receive_report(
            executors.Report(name, url, "bubblewrap", "", [], [], version=version)
        )
        yield served
        server.shutdown()
    served.stop_all()
