"""One stack as a company runs it: through PgBouncer, TLS and a proxy, with logs, traces and error reports on."""

import gzip
import json
import math
import re
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import psycopg
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from superagent.stack.home import Home
from tests.scripted_model import call, counted, finish, in_turn, route_all, say, together
from tests.stack import Stack, git, make_repo, until
from tests.stand_ins.company import Company, issue
from tests.stand_ins.receiver import receiving

pytestmark = pytest.mark.slow

# It stands for all that people and models write.
WORD = "tangerine"


@pytest.fixture(scope="module")
def company(servers, tmp_path_factory):
    with Company(tmp_path_factory.mktemp("company"), servers.database_url) as started:
        yield started


@pytest.fixture(scope="module")
def outside(company):
    with receiving() as collector, receiving() as sentry, receiving() as hook:
        for name, server in {"collector": collector, "sentry": sentry, "hook": hook}.items():
            server.url = company.proxy.publish(name, server.server_port)
        yield SimpleNamespace(collector=collector, sentry=sentry, hook=hook)


@pytest.fixture(scope="module")
def site(company, outside, tmp_path_factory):
    stack = Stack(
        tmp_path_factory.mktemp("site"),
        DATABASE_URL=company.new_database("site"),
        REDIS_URL=company.redis_url,
        SUPERAGENT_LOG_FORMAT="json",
        SENTRY_DSN=outside.sentry.url.replace("//", "//key@") + "/1",
        OTEL_EXPORTER_OTLP_ENDPOINT=outside.collector.url,
        OTEL_BSP_SCHEDULE_DELAY="200",
    )
    given = {name: value for name, value in stack.environment.items() if not re.search("(?i)proxy|cert|_ca", name)}
    stack.environment = given | {
        "HTTPS_PROXY": company.proxy.url,
        "SSL_CERT_FILE": str(company.ca),
        "OPENAI_BASE_URL": company.proxy.publish("models", stack.model.server_port) + "/v1",
    }
    with stack:
        hook = {"name": "tools", "kind": "webhook", "secret": "a-shared-quince", "url": outside.hook.url}
        stack.apply(channels=[{**hook, "project": "default"}], projects=[{"name": "default", "notify": "tools:all"}])
        yield stack


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def logged(stack, name):
    return [json.loads(line) for line in (stack.home / f"logs/{name}.log").read_text().splitlines()]


@contextmanager
def refusing(stack, table):
    """PostgreSQL refuses a new row with the word, and quotes it in the error. Jobs may still update earlier ones."""
    url = stack.environment["DATABASE_URL"]
    allowed = f"{table}::text !~ '{WORD}' OR created_at < '{datetime.now(UTC)}'"
    sql(url, f"ALTER TABLE {table} ADD CONSTRAINT broken CHECK ({allowed}) NOT VALID")
    yield
    sql(url, f"ALTER TABLE {table} DROP CONSTRAINT broken")


def test_models_git_setup_and_channels_all_go_through_the_proxy(site, company, outside, tmp_path):
    git(make_repo(tmp_path / "shop", {"a": "1"}), "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as forge:
        threading.Thread(target=forge.serve_forever, args=[0.02], daemon=True).start()
        repo = company.proxy.publish("git", forge.server_port) + "/shop/.git"
        script = in_turn(call("shell", command="cat a heads"), call("ask", question="Shall I go on?"))
        task = site.task(script, repo=repo, setup=f"git ls-remote {repo} > heads")
        site.reaches(task, "waiting_input")
        forge.shutdown()
    assert "refs/heads/main" in site.calls(task)[1].last
    until("the question to be posted", lambda: any(b"Shall I go on?" in body for _, body in outside.hook.requests))


def test_a_server_with_a_certificate_from_another_ca_is_refused(site, company, tmp_path):
    stranger = issue(tmp_path)[0]
    url = site.environment["DATABASE_URL"].replace(str(company.ca), str(stranger))
    assert "certificate verify failed" in site.cli("migrate", DATABASE_URL=url).stderr
    # Celery's connection, with a URL that says nothing about certificates.
    code = "from superagent.celery import app; app.connection_for_write().default_channel"
    variables = site.environment | {"REDIS_URL": company.redis_url.partition("?")[0]}

    def connect(**more):
        return subprocess.run([site.command[0], "-c", code], env=variables | more, capture_output=True, text=True)

    assert connect().returncode == 0
    assert "certificate verify failed" in connect(SSL_CERT_FILE=str(stranger)).stderr


def test_migrating_leaves_no_lock_with_pgbouncer(site):
    assert sql(site.environment["DATABASE_URL"], "SELECT * FROM pg_locks WHERE classid = x'5355'::int") == []


def test_the_consoles_forms_load_and_flower_shows_every_pool_and_queue(site):
    with httpx2.Client(base_url=site.url, trust_env=False, follow_redirects=True, timeout=30) as browser:
        browser.get("/admin/login/")
        login = {"username": "admin", "password": Home(site.home).secrets().admin_password}
        browser.post("/admin/login/", data=login | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        assert "coder" in browser.get("/admin/tasks/rule/add/").raise_for_status().text

        def queues():
            pools = browser.get("/flower/api/workers?refresh=1").raise_for_status().json()
            page = browser.get("/flower/broker").raise_for_status().text
            served = {queue["name"] for pool in pools.values() for queue in pool.get("active_queues", [])}
            return len(pools) == 2 and len(served) == 5 and all(name in page for name in served) and served

        assert until("Flower to show the pools", queues) == {
            "work.code",
            "work.research",
            "route",
            "deliver",
            "watchdog",
        }
        lengths = browser.get("/flower/api/queues/length").raise_for_status().json()["active_queues"]
        assert len(lengths) == 5


def test_one_trace_leads_from_the_event_to_the_effect_and_holds_no_words(site, outside, monkeypatch):
    write = counted(call("write_file", path=WORD, content=WORD), prompt_tokens=321, completion_tokens=12)
    reads = together(call("read_file", path=WORD), call("read_file", path=f"no-{WORD}"))
    goal = site.model.goal(in_turn(write, reads, call(WORD), call("wait", seconds=1), finish(WORD)))
    monkeypatch.setattr(site.model, "fallback", route_all("start"))
    said = {"key": WORD, "text": f"{goal} {WORD}", "conversation": WORD, "addressed": True}
    event = site.api.post("events/", json=said).raise_for_status().json()["id"]

    def whole():
        spans = [
            SimpleNamespace(sent=span, facts={a.key: a.value.ListFields()[0][1] for a in span.attributes})
            for _, body in outside.collector.requests
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for span in resource.scope_spans[0].spans
        ]
        traces = {span.sent.trace_id for span in spans if span.facts.get("superagent.event_id") == int(event)}
        spans = {span.sent.span_id: span for span in spans if span.sent.trace_id in traces}
        for span in spans.values():
            span.parent = spans.get(span.sent.parent_span_id)
        last = {span.sent.name: span.sent.end_time_unix_nano for span in spans.values()}
        orphans = [span for span in spans.values() if span.sent.parent_span_id and not span.parent]
        return last.get("deliver say", 0) > last.get("execute_tool finish", math.inf) and not orphans and spans.values()

    spans = until("the whole trace", whole)
    assert {(span.parent and span.parent.sent.name, span.sent.name) for span in spans} == {
        (None, "hear api"),
        *(("hear api", name) for name in ("route", "invoke_agent coder", "deliver say")),
        *((name, "chat scripted") for name in ("route", "invoke_agent coder")),
        *(("invoke_agent coder", f"execute_tool {name}") for name in ("write_file", "read_file", "wait", "finish")),
    } | {edge for edge in [("hear api", "judge"), ("judge", "chat scripted")] if site.model.requests["judge"]}
    task = site.api.get(f"events/{event}/").json()["task"]
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "scripted", "superagent.task_id": task}
    chat |= {"gen_ai.usage.input_tokens": 321, "gen_ai.usage.output_tokens": 12}
    assert any(chat.items() <= span.facts.items() for span in spans)
    assert [span.sent.name for span in spans if "error.type" in span.facts] == ["execute_tool read_file"]
    sent = b"".join(body for _, body in outside.collector.requests)
    assert not any(words.encode() in sent for words in (WORD, goal, site.model.key))


def test_an_error_in_web_or_a_pool_is_logged_as_json_and_reported_with_its_task_and_no_words(site, outside):
    with refusing(site, "tasks_task"):
        assert site.api.post("tasks/", json={"goal": WORD}).status_code == 500
    with refusing(site, "tasks_step"):
        task = site.reaches(site.task(say(WORD)), "needs_human")

    def reports():
        bodies = [gzip.decompress(b) if h.get("content-encoding") == "gzip" else b for h, b in outside.sentry.requests]
        events = {event["logger"]: event for body in bodies if "logger" in (event := json.loads(body.splitlines()[2]))}
        return len(events) >= 2 and (events, b"".join(bodies))

    events, sent = until("both reports", reports)
    assert {name: event["exception"]["values"][-1]["type"] for name, event in events.items()} == {
        "django.request": "IntegrityError",
        "workers.agent.loop": "IntegrityError",
    }
    assert events["workers.agent.loop"]["tags"] == {"task_id": task["id"], "thread_id": str(task["thread"])}
    assert not any(words.encode() in sent for words in (WORD, task["goal"], site.model.key, site.token))
    (line,) = [line for line in logged(site, "worker-code") if line["level"] == "ERROR"]
    assert (line["task_id"], str(line["thread_id"])) == (task["id"], str(task["thread"]))
    assert WORD in line["exception"]
    assert all("level" in line for name in ("web", "worker-control", "beat", "flower") for line in logged(site, name))


def test_tasks_in_flight_go_on_from_a_backup(site, company, outside, tmp_path):
    """From DATABASE_URL into a local stack, and from that, stopped, into another database."""
    restored, file = threading.Event(), tmp_path / "backup.zip"

    def script(request, middle):
        if request.turns == 0:
            return call("write_file", path="kept", content="from before")
        if request.turns == 1:
            return middle()
        return finish() if "from before" in request.last else call("read_file", path="kept")

    def think():
        restored.wait()
        return call("read_file", path="kept")

    ended = site.reaches(site.task(in_turn(call("write_file", path="made", content="long ago"))), "succeeded")
    thinking = site.task(partial(script, middle=think))
    asking = site.reaches(site.task(partial(script, middle=lambda: call("ask", question="Which?"))), "waiting_input")
    command = in_turn(call("shell", command="sleep 600"))
    commanding = site.reaches(site.task(command), "waiting_input")
    database = site.environment["DATABASE_URL"]
    until("a checkpoint", lambda: sql(database, f"SELECT 1 FROM tasks_checkpoint WHERE task_id = '{thinking['id']}'"))
    outside.hook.statuses += [429] * 100
    site.reaches(site.task(call("ask", question="Anyone?")), "waiting_input")
    refused = "SELECT 1 FROM tasks_effect WHERE state = 'pending' AND error <> '' AND NOT unclear"
    until("an Effect to be refused", lambda: sql(database, refused))
    audit = site.list(f"audit/?task={ended['id']}")

    saved = site.cli("backup", file)
    assert saved.returncode == 0 and "secret key" in saved.stderr, saved.stderr
    key = Home(site.home).secrets().secret_key
    with zipfile.ZipFile(file) as archive:
        assert not any(key.encode() in archive.read(name) for name in archive.namelist())
    assert file.stat().st_mode & 0o077 == 0
    assert "overwrites nothing" in site.cli("backup", file).stderr
    assert "already has data" in site.cli("restore", file).stderr
    assert site.api.get(f"tasks/{thinking['id']}/").json()["status"] == "running"
    site.stop()
    restored.set()

    copy = Stack(tmp_path / "copy", **site.model.env, HTTPS_PROXY=company.proxy.url, https_proxy=company.proxy.url)
    try:
        (tmp_path / "cut.zip").write_bytes(file.read_bytes()[:-100])
        assert "damaged" in copy.cli("restore", tmp_path / "cut.zip").stderr
        assert "needs the secret key" in copy.cli("restore", file).stderr
        done = copy.cli("restore", file, SUPERAGENT_SECRET_KEY=key)
        assert done.returncode == 0, done.stderr
        copy.start()
        assert copy.api.get("pause/").json()["paused"]
        assert set(sql(copy.status()["database_url"], "SELECT unclear FROM tasks_effect WHERE state = 'pending'")) == {
            (True,)
        }
        assert copy.list(f"audit/?task={ended['id']}") == audit
        (made,) = [each for each in copy.list(f"tasks/{ended['id']}/artifacts/") if each["name"] == "made"]
        assert copy.api.get(made["url"]).text == "long ago"
        assert Home(copy.home).secrets().secret_key == key
        assert copy.cli("resume").returncode == 0
        copy.api.post(f"tasks/{asking['id']}/messages/", json={"text": "That."}).raise_for_status()
        for task in (thinking, asking, commanding):
            copy.reaches(task, "succeeded")
        assert [request.turns for request in site.calls(thinking)].count(0) == 1
        assert "interrupted" in site.calls(commanding)[-1].heard
        copy.stop()

        # Into a database that a deployment's Job has already migrated, through a pipe, with the key lost.
        last = {"DATABASE_URL": company.new_database("last"), "SUPERAGENT_HOME": str(tmp_path / "last")}
        last |= {"SUPERAGENT_SECRET_KEY": "another", "SUPERAGENT_ADMIN_PASSWORD": "p", "SUPERAGENT_ADMIN_TOKEN": "t"}
        assert copy.cli("migrate", **last).returncode == 0
        run = partial(subprocess.run, check=True, stdout=subprocess.PIPE)
        piped = run([*copy.command, "backup", "-"], env=copy.environment).stdout
        run([*copy.command, "restore", "--without-key", "-"], env=copy.environment | last, input=piped)
    finally:
        copy.close()
    url = last["DATABASE_URL"]
    assert sql(url, f"SELECT status FROM tasks_task WHERE id = '{thinking['id']}'") == [("succeeded",)]
    assert all((tmp_path / "last/storage" / name).exists() for (name,) in sql(url, "SELECT file FROM tasks_artifact"))
    with pytest.raises(psycopg.errors.RaiseException):
        sql(url, "DELETE FROM tasks_auditentry")
