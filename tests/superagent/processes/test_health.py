import pytest
import redis

from superagent.processes.health import PoolHealth
from superagent.stack import ports

QUEUE = "work.health-test"


@pytest.fixture
def broker(servers, settings):
    settings.REDIS_URL = servers.redis_url
    with redis.Redis.from_url(servers.redis_url) as client:
        yield client
        client.delete(QUEUE)


def test_an_idle_pool_is_well_only_while_its_loop_turns(broker, tmp_path):
    health = PoolHealth(tmp_path / "health", [QUEUE], threads=1)
    health.note_loop_ran()
    assert [health.is_healthy(), health.is_healthy()] == [True, False]


@pytest.mark.parametrize(("free_threads", "well"), [(1, False), (0, True)])
def test_a_pool_that_leaves_messages_waiting_is_well_only_if_it_is_full(broker, tmp_path, free_threads, well):
    broker.lpush(QUEUE, "a message")
    health = PoolHealth(tmp_path / "health", [QUEUE], threads=free_threads)
    health.note_loop_ran()
    assert health.is_healthy() == well


def test_a_pool_is_not_blamed_while_redis_is_down(settings, tmp_path):
    settings.REDIS_URL = f"redis://{ports.HOST}:{next(ports.free_ports())}"
    health = PoolHealth(tmp_path / "health", [QUEUE], threads=1)
    assert [health.is_healthy(), health.is_healthy()] == [True, True]
