import json
import time

from tests.scripted_model import call, finish


def test_a_loop_on_the_real_stack_is_nudged(stack):
    def script(request):
        time.sleep(0.3)  # The model's own latency.
        return finish() if "From the Watchdog" in request.last else call("shell", command="cat missing.txt")

    task = stack.reaches(stack.task(script), "succeeded")
    assert "intervention.nudge" in [entry["action"] for entry in stack.list(f"audit/?task={task['id']}&actor=watchdog")]


def test_the_scan_runs_from_the_command_line_with_no_broker(stack):
    done = stack.cli("watchdog", "--json", REDIS_URL="redis+socket:///no-broker-here")
    assert (done.returncode, done.stderr) == (0, "") and "alarms" in json.loads(done.stdout)
