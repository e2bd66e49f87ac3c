"""What following references adds to search, on a repository's commits, and how quick recall is in a large record.

.venv/bin/python -m benchmarks.recall REPOSITORY [--commits N] [--passages N] [--questions N] [--seed N] [--home FOLDER]

A commit's body is a Passage, and its subject, which is not indexed, is a question about it.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import psutil
from django.core.management import call_command
from django.db import connection, transaction

from benchmarks.console import database, sql
from tasks.recall.words import searchable
from tasks.text import references

TOP = 5
PROJECTS = 10
THREAD = 10
_TRAILER = re.compile(r"^[\w-]+-(by|to): .*$", re.MULTILINE | re.IGNORECASE)


class Commit(NamedTuple):
    name: str
    time: datetime
    subject: str
    body: str


# The words that are asked, and the references of which any one answers them.
Question = tuple[str, set[str]]


def read_commits(repository: Path, most: int) -> dict[str, Commit]:
    argv = ["git", "-C", str(repository), "log", "-z", "--no-merges", f"-{most}", "--format=%H%n%ct%n%s%n%b"]
    commits = {}
    for entry in subprocess.check_output(argv).decode(errors="replace").split("\0")[-2::-1]:
        id, seconds, subject, body = entry.split("\n", 3)
        if body := _TRAILER.sub("", body).strip():
            name = references.commit_name(id)
            commits[name] = Commit(name, datetime.fromtimestamp(int(seconds), UTC), subject, body)
    return commits


def questions_about(commits: dict[str, Commit]) -> dict[str, list[Question]]:
    cites = {name: set(references.targets_in(each.body)) & commits.keys() - {name} for name, each in commits.items()}
    cited_by: dict[str, set[str]] = {}
    for name, earlier in cites.items():
        for each in earlier:
            cited_by.setdefault(each, set()).add(name)
    return {
        "the commit itself": [(each.subject, {name}) for name, each in commits.items()],
        "a commit that it cites": [(commits[name].subject, earlier) for name, earlier in cites.items() if earlier],
        "a commit that cites it": [(commits[name].subject, later) for name, later in sorted(cited_by.items())],
    }


def index(commits: list[Commit]) -> None:
    from tasks.actions.memory import indexing
    from tasks.models import Project

    call_command("migrate", verbosity=0)
    Project.objects.bulk_create(Project(name=f"project-{n}") for n in range(PROJECTS))
    project = projects()[0]
    for start in range(0, len(commits), 2000):
        indexing.write([indexing.Source(c.name, project, "", "", c.body, c.time) for c in commits[start:][:2000]])
    sql("VACUUM ANALYZE")


def projects() -> list[int]:
    return [id for (id,) in sql("SELECT id FROM tasks_project WHERE name LIKE 'project-%' ORDER BY id")]


def score(kind: str, questions: list[Question]) -> None:
    from tasks.recall import chain
    from tasks.recall.visibility import RecallAccess

    access = RecallAccess(projects())

    def answered(hops: int) -> set[int]:
        hits = (chain.recall(words, access, most=TOP, hops=hops) for words, _ in questions)
        return {n for n, found in enumerate(hits) if questions[n][1] & {hit.reference for hit in found}}

    alone, following, asked = answered(0), answered(chain.HOPS), len(questions)
    print(
        f"{kind}: of {asked}, search alone {len(alone) / asked:.1%}, with references {len(following) / asked:.1%}; "
        f"{len(following - alone)} gained, and {len(alone - following)} of search's {len(alone)} lost.",
        flush=True,
    )


@transaction.atomic
def grow(commits: list[Commit], more: int) -> None:
    """Copies of the commits' paragraphs, so that each word is as common as it really is; each adds a word of its own.

    Ten in a row share a Thread and a Project, and one in five names an earlier one.
    """
    paragraphs = [each for commit in commits for each in commit.body.split("\n\n")]
    with connection.cursor() as cursor:
        cursor.execute(
            """CREATE TEMPORARY TABLE paragraph AS SELECT n - 1 AS n, text, strip(to_tsvector('english', words)) words
            FROM unnest(%s::text[], %s::text[]) WITH ORDINALITY AS given (text, words, n)""",
            [paragraphs, list(map(searchable, paragraphs))],
        )
    ((first,),) = sql("SELECT max(id) + 1 FROM tasks_passage")
    indexes = sql("""SELECT indexname, indexdef FROM pg_indexes
        WHERE tablename IN ('tasks_passage', 'tasks_link') AND indexdef NOT LIKE 'CREATE UNIQUE%'""")
    count = len(paragraphs)
    for statement in (
        "SET LOCAL session_replication_role = replica; SET LOCAL maintenance_work_mem = '512MB'",
        "SET LOCAL work_mem = '128MB'; ANALYZE paragraph",
        *(f"DROP INDEX {name}" for name, _ in indexes),
        f"""INSERT INTO tasks_passage (id, reference, project_id, private_to, author, text, time, words)
        SELECT {first} + i, 'event:' || i, {projects()[0]} + i / {THREAD} % {PROJECTS}, '', '', text, now(),
            words || array_to_tsvector(ARRAY['x' || i])
        FROM generate_series(0, {more - 1}) AS i JOIN paragraph ON n = i % {count}""",
        f"""INSERT INTO tasks_link (passage_id, target)
        SELECT {first} + i, 'thread:' || i / {THREAD} FROM generate_series(0, {more - 1}) AS i UNION ALL
        SELECT {first} + i, 'event:' || floor(random() * i) FROM generate_series(5, {more - 1}, 5) AS i""",
        f"""INSERT INTO tasks_word SELECT word, sum({more // count} + (n < {more % count})::int)
        FROM paragraph, unnest(tsvector_to_array(words) || ''::text) AS word
        GROUP BY word ON CONFLICT (word) DO UPDATE SET count = tasks_word.count + excluded.count""",
        f"""INSERT INTO tasks_word SELECT 'x' || i, 1 FROM generate_series(0, {more - 1}) AS i
        ON CONFLICT DO NOTHING""",
        *(definition for _, definition in indexes),
    ):
        sql(statement)


def measure(who: str, seen: list[int], questions: list[Question]) -> None:
    from tasks.recall import chain
    from tasks.recall.visibility import RecallAccess

    server = psutil.Process(sql("SELECT pg_backend_pid()")[0][0])

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time() + sum(server.cpu_times()[:2])

    times = []
    for words, _ in questions:
        before = clocks()
        chain.recall(words, RecallAccess(seen))
        times.append([(now - then) * 1000 for now, then in zip(clocks(), before, strict=True)])
    for clock, each in zip(("wall", "CPU"), zip(*times, strict=True), strict=True):
        p95 = statistics.quantiles(each, n=20)[-1]
        print(f"{who}, {clock}: median {statistics.median(each):.0f} ms, p95 {p95:.0f} ms.")
    print(f"The load average was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--commits", type=int, default=20_000, help="the latest that are not merges")
    parser.add_argument("--passages", type=int, default=1_000_000, help="for the timing; 0 leaves that out")
    parser.add_argument("--questions", type=int, default=300, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--home", type=Path, help="keep the database here, and fill it only once")
    asked = parser.parse_args()
    commits, chance = read_commits(asked.repository, asked.commits), random.Random(asked.seed)
    kinds = {kind: chance.sample(of, min(asked.questions, len(of))) for kind, of in questions_about(commits).items()}
    with tempfile.TemporaryDirectory() as folder, database(asked.home or Path(folder)):
        if not connection.introspection.table_names():
            index(list(commits.values()))
        if sql("SELECT count(*) FROM tasks_passage") == [(len(commits),)]:
            print(f"{len(commits):,} commits have a body. The answer is in the top {TOP}:")
            for kind, questions in kinds.items():
                if questions:
                    score(kind, questions)
            if asked.passages > len(commits):
                grow(list(commits.values()), asked.passages - len(commits))
                sql("ANALYZE")
        if asked.passages:
            print(f"{sql('SELECT count(*) FROM tasks_passage')[0][0]:,} Passages:")
            measure("All Projects", projects(), kinds["the commit itself"])
            measure("One Project", projects()[:1], kinds["the commit itself"])


if __name__ == "__main__":
    main()
