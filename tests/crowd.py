"""A made-up record of any size, written in SQL, for counting and timing what pages ask of the database."""

from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.utils import timezone

from tasks import models as m
from tasks.actions.people import api_tokens
from tasks.actors import INSTALLER

DAYS = 90

# A row for each Task, and after those, extra rows that give the newest Task a long history. The first Projects and
# Roles get most of the work. `die` decides a Task's fate, and the newest 300 take the unfinished states in turn.
_PLAN = """
CREATE TEMPORARY TABLE plan ON COMMIT DROP AS
SELECT %(first)s + i AS n, i > %(count)s AS extra, i >= %(count)s AS busy, die, at, status,
    substr(md5('task' || (%(first)s + k)), 1, 12) AS task, substr(md5('thread' || (%(first)s + k)), 1, 12) AS thread,
    (%(projects)s::bigint[])[1 + floor(cardinality(%(projects)s::bigint[]) * luck ^ 3)] AS project,
    (%(roles)s::bigint[])[1 + floor(cardinality(%(roles)s::bigint[]) * (k %% 97 / 97.0) ^ 2)] AS role,
    (%(users)s::integer[])[1 + k %% cardinality(%(users)s::integer[])] AS person,
    status IN ('succeeded', 'failed', 'cancelled') AS ended, interval '1 second' * (4 + k %% 37) AS pace,
    (ARRAY['Fix the failing', 'Speed up the', 'Document the', 'Add a test for the', 'Look into the'])[1 + k %% 5] || ' '
        || (ARRAY['checkout', 'search', 'login', 'export', 'invoice', 'upload', 'report'])[1 + k %% 7]
        || ' page, ticket T' || (%(first)s + k) AS title
FROM generate_series(1, %(count)s + %(extra)s) AS i,
    LATERAL (SELECT least(i, %(count)s) AS k) AS k,
    LATERAL (SELECT (i * 37) %% 100 AS die, (%(count)s - k) * 0.6180339887 %% 1 AS luck,
        now() - interval '20 minutes' - %(span)s::interval * (1 - k::float / %(count)s) AS at) AS dice,
    LATERAL (SELECT CASE
        WHEN %(count)s - k < least(300, %(count)s / 2) THEN
            (ARRAY['running', 'pending', 'waiting_input', 'waiting_approval', 'needs_human'])[1 + (%(count)s - k) %% 5]
        WHEN die < 84 THEN 'succeeded' WHEN die < 93 THEN 'failed' ELSE 'cancelled' END AS status) AS status
"""
_PROSE = "repeat('The page answers slowly when the basket holds many items, and sometimes fails. ', 4)"
_USAGE = "jsonb_build_object('prompt_tokens', 3000, 'completion_tokens', 200, 'cached_tokens', 0, 'cost', 0.002)"
_ERROR = """CASE WHEN (n * 7 + s) % 41 < 4
    THEN (ARRAY['input', 'input', 'tool', 'environment', 'permission'])[1 + (n + s) % 5] END"""
_STEPS = "plan, generate_series(1, CASE WHEN busy THEN {long} ELSE 10 END) AS s WHERE NOT extra"
# Each Task's changes of status, with how many Steps it has by then. A few lose their Worker.
_CHANGES = """plan, LATERAL (VALUES
    (0, 'created', '', 'person' || person, true), (0.02, 'running', 'pending', 'worker', true),
    (4.2, 'pending', 'running', 'sweep', die % 33 = 0), (4.4, 'running', 'pending', 'worker', die % 33 = 0),
    (10.5, status, 'running', 'worker', ended)
) AS change (s, became, was, actor, happens) WHERE happens AND NOT extra"""
_ENDING = "jsonb_build_object('exit_code', 0, 'output', '12 passed', 'stopped', '', 'seconds', 2.5)"


def _insert(model, source="plan", /, **columns):
    """Add a row for each of `source`. Fields that are not given take their defaults, so a new one needs no edit."""
    names, values, parameters = [], [], []
    for field in model._meta.concrete_fields:
        if field.name in columns:
            values.append(columns[field.name].replace("%", "%%"))
        elif field.primary_key or field.generated or field.has_db_default():
            continue
        else:
            values.append(f"%s::{field.cast_db_type(connection)}")
            parameters.append(field.get_db_prep_save(field.get_default(), connection))
        names.append(f'"{field.column}"')
    into = f"INSERT INTO {model._meta.db_table} ({', '.join(names)})"
    with connection.cursor() as cursor:
        cursor.execute(f"{into} SELECT {', '.join(values)} FROM {source.replace('%', '%%')}", parameters)


def configure(count):
    """Add this many of each thing that people configure."""
    first = m.Project.objects.count()
    for n in range(first, first + count):
        project = m.Project.objects.create(name=f"project-{n}", repo=f"https://example.org/{n}.git")
        role = m.Role.objects.create(name=f"role-{n}")
        user = User.objects.create_user(f"person-{n}", is_staff=True)
        names = (f"{project.name}:operator", "default:viewer")
        user.groups.set([Group.objects.get_or_create(name=name)[0] for name in names])
        api_tokens.issue_token(user, "laptop", actor=INSTALLER)
        channel = m.Channel(name=f"hook-{n}", kind="webhook", project=project)
        channel.settings = {"secret": "a secret that is long enough"}
        channel.save()
        m.Account.objects.create(user=user, channel=channel, name=f"U{n}")
        m.Rule.objects.create(name=f"rule-{n}", when={"kind": ["job"]}, then="start", project=project, role=role)
        for each in (project, m.Project.objects.get(name=m.DEFAULT_PROJECT)):
            when = {"cron": "0 9 * * *", "next_at": timezone.now(), "created_by": user}
            m.Schedule.objects.create(name=f"{each}-{n}", goal="Report.", project=each, role=role, **when)
            document = m.SharedDocument.objects.create(project=each, name=f"guide-{n}", text="Be brief.")
            m.Revision.objects.bulk_create(m.Revision(document=document, author=user.username) for _ in range(count))
            m.Alarm.objects.create(kind="channel", about=f"{each}-{n}", project=each, text="It does not answer.")
        m.Quota.objects.create(scope="project", name=project.name, period="day", tokens=10**7)
        today = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
        m.Meter.objects.create(scope="project", name=project.name, measure="tokens", counted_at=today, day=n)
        m.LanguageModel.objects.create(name=f"model-{n}", input=1, output=2)
        m.ToolServer.objects.create(name=f"server-{n}", command="true", enabled=False)
        m.Executor.objects.create(name=f"executor-{n}", url="http://127.0.0.1:1", seen_at=timezone.now())


@transaction.atomic
def add_tasks(count, days=DAYS):
    """Add Tasks of ten Steps each, spread over the last days, with all that goes with them. None is tallied."""
    long = min(count, 2000)
    with connection.cursor() as cursor:
        cursor.execute("DROP TABLE IF EXISTS plan")
        cursor.execute(
            _PLAN,
            {
                "first": m.Event.objects.count(),
                "count": count,
                "extra": min(count // 2, 200),
                "span": f"{days} days",
                "projects": list(m.Project.objects.order_by("id").values_list("id", flat=True)),
                "roles": list(m.Role.objects.order_by("id").values_list("id", flat=True)),
                "users": list(User.objects.order_by("id").values_list("id", flat=True)),
            },
        )
        cursor.execute("ANALYZE plan")
    _add_tasks(long)
    _add_steps(_STEPS.format(long=long))
    _add_audit(_STEPS.format(long=long))
    _add_talk()
    _add_the_rest()


def _add_tasks(long):
    once = "plan WHERE NOT extra"
    _insert(m.Thread, once, id="thread", project="project", title="title", private="die % 10 = 7", created_at="at")
    check = f"jsonb_build_object('command', 'make test', 'before', {_ENDING}, 'after', {_ENDING})"
    evidence = f"jsonb_build_object('tree', md5(task), 'checks', jsonb_build_array({check}))"
    _insert(
        m.Task,
        once,
        id="task",
        project="project",
        role="role",
        thread="thread",
        created_by="person",
        goal=f"title || E'\\n' || {_PROSE}",
        status="status",
        waiting_for="CASE WHEN status = 'waiting_input' THEN 'person' ELSE '' END",
        lease_until="CASE WHEN status = 'running' THEN now() + interval '1 day' END",
        last_step=f"CASE WHEN busy THEN {long} ELSE 10 END",
        model_calls="5",
        prompt_tokens="15000 + die * 100",
        completion_tokens="1000",
        cost="0.01 + die * 0.0002",
        result=f"CASE WHEN status = 'succeeded' THEN {_PROSE} ELSE '' END",
        verified="die < 70",
        evidence=f"CASE WHEN die < 70 THEN {evidence} END",
        created_at="at",
        updated_at="at + pace * 10.5",
        ended_at="CASE WHEN ended THEN at + pace * 10.5 END",
    )


def _add_steps(steps):
    call = "jsonb_build_object('id', 'call_' || s, 'name', 'shell', 'arguments', '{\"command\": \"make test\"}'::jsonb)"
    data = f"""CASE
        WHEN s = 1 THEN jsonb_build_object('text', title || {_PROSE})
        WHEN s % 2 = 0 THEN jsonb_build_object('text', 'I will run the tests.', 'calls', jsonb_build_array({call}),
            'usage', {_USAGE}, 'model', 'model-1')
        ELSE jsonb_build_object('call_id', 'call_' || s - 1, 'tool', 'shell', 'risk', 'write', 'error', {_ERROR},
            'text', {_PROSE}, 'data', {_ENDING}) END"""
    kind = "CASE WHEN s = 1 THEN 'brief' WHEN s % 2 = 0 THEN 'reply' ELSE 'result' END"
    _insert(m.Step, steps, task="task", number="s", kind=kind, data=data, fence="1", created_at="at + pace * s")


def _add_audit(steps):
    entries = f"""(
        SELECT task, actor, 'task.' || became AS action, at + pace * s AS at,
            jsonb_build_object('was', was, 'reason', '') AS detail FROM {_CHANGES}
        UNION ALL SELECT task, 'worker', 'tool.called', at + pace * least(s, 10),
            jsonb_build_object('step', s, 'tool', 'shell', 'error', {_ERROR}) FROM {steps} AND s % 2 = 1 AND s > 1
        UNION ALL SELECT NULL, 'router', 'router.called', at, jsonb_build_object('project', name, 'usage', {_USAGE})
            FROM plan JOIN tasks_project ON id = project
        UNION ALL SELECT task, 'watchdog', 'judge.called', at, jsonb_build_object('project', name, 'usage', {_USAGE})
            FROM plan JOIN tasks_project ON id = project WHERE die % 5 = 0
        ORDER BY at) AS entry"""
    _insert(m.AuditEntry, entries, task="task", actor="actor", action="action", detail="detail", created_at="at")


def _add_talk():
    where = {"project": "project", "conversation": "'slack:room-' || n % 50", "created_at": "at"}
    _insert(
        m.Event,
        "plan, generate_series(1, 3) AS e ORDER BY n, e",
        **where,
        source="'hook-' || 1 + n % 3",
        key="n || ':' || e",
        digest="md5(n || ':' || e)",
        kind="'message'",
        time="at",
        text=f"title || '. ' || {_PROSE}",
        payload="jsonb_build_object('title', title)",
        author="'person-' || person",
        user="person",
        private="die % 10 = 7",
        subject="'github:acme/shop#' || n",
        thread="CASE WHEN e < 3 THEN thread END",
        task="CASE WHEN e < 3 THEN task END",
        verdict="(ARRAY['started', 'forwarded', 'ignored'])[e]",
        decided_at="at",
    )
    _insert(
        m.Effect,
        **where,
        marker="substr(md5('effect' || n), 1, 12)",
        key="'crowd:' || n",
        kind="'say'",
        channel="'hook-' || 1 + n % 3",
        payload="jsonb_build_object('text', 'Done: ' || title)",
        task="task",
        thread="thread",
        user="person",
        private="die % 10 = 7",
        state="CASE WHEN n % 500 = 0 OR extra AND n % 4 = 0 THEN 'failed' ELSE 'done' END",
        done_at="at",
    )
    told = "(SELECT plan.*, effect.id AS effect FROM plan JOIN tasks_effect effect ON key = 'crowd:' || n) AS plan"
    _insert(m.Notice, told, **where, kind="'result'", task="task", text="title", state="'told'", effect="effect")
    _insert(m.Subscription, task="task", subject="'github:acme/shop#' || n", created_at="at")
    _insert(m.Alias, thread="thread", name="'acme/shop#' || n")
    said = {"kind": "'person'", "sender": "'person-' || person", "text": "title", "state": "'delivered'"}
    _insert(m.Message, "plan WHERE die % 5 = 1 OR busy", task="task", user="person", created_at="at", **said)


def _add_the_rest():
    of_task = {"task": "task", "created_at": "at + pace * 5"}
    waits = "status = 'waiting_approval'"
    _insert(
        m.Approval,
        f"plan WHERE die % 5 = 2 OR busy OR {waits}",
        **of_task,
        id="substr(md5('approval' || n), 1, 12)",
        call_id="'call_' || n",
        tool="'shell'",
        arguments="jsonb_build_object('command', 'make deploy')",
        cause="'Its Role says so.'",
        diff="repeat(E'+a new line\\n', 80)",
        status=f"CASE WHEN {waits} THEN 'pending' WHEN die < 90 THEN 'approved' ELSE 'rejected' END",
        expires_at="now() + interval '7 days'",
        decided_at=f"CASE WHEN NOT {waits} THEN at + pace * 9 END",
    )
    files = {"kind": "'file'", "name": "'report-' || n || '.bin'", "file": "'absent'", "size": "10000000"}
    _insert(m.Artifact, "plan WHERE die < 50 OR busy", **of_task, **files)
    _insert(m.Checkpoint, **of_task, step="5", tree="md5(n::text)", pack="'absent'", size="2000")
    seen = {"kind": "'nudge'", "finding": "'repeat'", "cause": "'plan'", "text": "'It repeats.'", "helped": "true"}
    _insert(m.Intervention, "plan WHERE die % 12 = 3 OR busy", **of_task, **seen, step="9")
    ran = {"call_id": "'call_' || n", "command": "'make test'", "exit_code": "0", "started_at": "at", "ended_at": "at"}
    _insert(m.Command, "plan WHERE die % 4 = 0 OR busy", task="task", **ran)
