"""`superagent approval`: tool calls that wait for a person's decision."""

import json

import click

from superagent.cli.client import Json, connect, print_json, route
from superagent.cli.ui import outcome, tables
from superagent.cli.ui.screen import Screen, harmless, one_line
from superagent.cli.ui.tables import json_option

_DONE = {
    "approve": "Approved. Task {task} goes on.",
    "reject": "Rejected, so the call will not run.",
    "request_info": "Asked. Task {task} gets your question, and the call does not run.",
    "escalate": "Escalated. Only an admin of {project} can decide it now.",
}
_COLUMNS: tables.Columns = {
    "ID": lambda row: row["id"],
    "STATUS": lambda row: _status(row),
    "CREATED": tables.created,
    "TASK": lambda row: row["task"],
    "CALL": lambda row: " ".join([row["tool"], *map(_exactly, row["arguments"].values())]),
}

_id = click.argument("approval_id", metavar="ID")


@click.group()
def approval() -> None:
    """List, show and decide Approvals."""


@approval.command("list")
@click.option("--all", "decided_too", is_flag=True, help="Also those that no longer wait.")
@click.option("--task", metavar="ID", help="Only this Task's.")
@tables.limit_option
@json_option
def list_(decided_too: bool, task: str | None, limit: int, as_json: bool) -> None:
    """List the Approvals that wait for a decision, newest first."""
    query = {"status": None if decided_too else "pending", "task": task}
    empty = "There are no such Approvals." if decided_too else "No Approval waits for a decision."
    tables.print_list("approvals/", query, _COLUMNS, limit=limit, as_json=as_json, empty=empty)


@approval.command()
@_id
@json_option
def show(approval_id: str, as_json: bool) -> None:
    """Show what would run and why, with the Task's changes and checks so far."""
    with connect() as client:
        found = client.get(route("approval", approval_id))
    if as_json:
        print_json(found)
        return
    screen = Screen()
    screen.say(f"Approval {found['id']} is {_status(found)}.", "bold")
    facts = {
        "Task": f"{found['task']}, in {found['project']}",
        "Goal": found["goal"],
        "Held": found["cause"],
        "Why": found["why"],
        "Decided by": found["decided_by"],
        "Reason": found["reason"],
    }
    tables.print_facts(screen, facts)
    outcome.show_evidence(screen, found["evidence"])
    if found["diff"]:
        screen.say()
        screen.say("Its changes so far:", "bold")
        screen.excerpt(found["diff"], 2000, end=False, indent=2, diff=True)
    screen.say()
    show_call(screen, found)


def show_call(screen: Screen, found: Json) -> None:
    """All of the held call, since that is what a decision covers, and how to decide."""
    screen.say(f"The call: {found['tool']}", "bold")
    for name, value in found["arguments"].items():
        screen.say(_exactly(value), lead=f"  {one_line(name)}: ", wrap=False)
    if found["status"] == "pending":
        decide_it = f"superagent approval decide {found['id']}"
        screen.say(f'To decide, run `{decide_it} approve` or `{decide_it} reject --reason "…"`.', wrap=False)


@approval.command()
@_id
@click.argument("decision", type=click.Choice(list(_DONE), case_sensitive=False))
@click.option("--reason", default="", help="Words for the Worker. `request_info` needs them.")
@click.option("--for-task", is_flag=True, help="Approve this kind of call for the rest of the Task.")
@json_option
def decide(approval_id: str, decision: str, reason: str, for_task: bool, as_json: bool) -> None:
    """Decide an Approval. It can be decided only once."""
    with connect() as client:
        decided = client.post(
            route("approval", approval_id, "decision"), {"decision": decision, "reason": reason, "for_task": for_task}
        )
    if as_json:
        print_json(decided)
    else:
        Screen().say(_DONE[decision].format_map(decided))


def _status(found: Json) -> str:
    return "escalated" if found["escalated"] and found["status"] == "pending" else found["status"]


def _exactly(value: object) -> str:
    """Text that the screen would change is spelt out, or a command could hide a part of itself from its approver."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if harmless(text) == text else json.dumps(value)
