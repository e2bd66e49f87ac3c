import pytest

from tests.stack import until

TICK = "while :; do echo >> {}; sleep 0.02; done"


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_suspended_command_does_nothing_and_its_time_limit_does_not_pass(make_driver, sandboxed):
    driver, other = make_driver(sandboxed=sandboxed).open(), make_driver("other").open()
    ticks = [driver.files / name for name in ("own", "detached")]
    command = f"setsid sh -c '{TICK.format('detached')}' & until [ -e end ]; do echo >> own; sleep 0.02; done"
    driver.run(command, timeout=3, id="long", wait=0)
    until("both to tick", lambda: all(each.exists() for each in ticks))
    driver.executor.keep_suspended({"task"})
    driver.send("read", path="own", offset=1, column=1, limit=1, known=[])  # The runner takes its requests in order.
    driver.run("touch later", id="later", wait=0)
    before = [each.stat().st_size for each in ticks]
    other.run("sleep 3.5")
    assert [each.stat().st_size for each in ticks] == before and not (driver.files / "later").exists()
    driver.executor.keep_suspended(set())
    (driver.files / "end").touch()
    assert driver.run(command, id="long")["exit_code"] == driver.run("touch later", id="later")["exit_code"] == 0
    until("the detached one to go on", lambda: ticks[1].stat().st_size > before[1])
