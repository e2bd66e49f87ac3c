"""The tool that runs a shell command in the sandbox."""

from functools import partial
from typing import Annotated

from pydantic import Field

from tasks.actions.execution import commands
from workers import approvals
from workers.context import prompts
from workers.tool_results import ErrorClass, Result
from workers.tools.base import Context, Risk, tool

# A command that takes longer goes on as a Command, so that the Worker can read messages meanwhile.
INLINE_SECONDS = 4
LONGEST_SECONDS = 6 * 3600


@tool(Risk.WRITE)
def shell(
    context: Context,
    command: Annotated[str, Field(min_length=1, max_length=100_000)],
    timeout: Annotated[float, Field(gt=0, description="Seconds after which it is killed.")] = 600,
) -> Result:
    """Run a bash command in the workspace's root, with no input.
    Each call is a new shell, so `cd` and variables do not carry over.
    Long output keeps only its head and tail."""
    worker = context.worker
    approvals.require_to_run(worker)
    ending = worker.workspace.start_command(context.call_id, command, min(timeout, LONGEST_SECONDS), INLINE_SECONDS)
    if ending is None:
        begin = partial(commands.begin, worker.lease, context.call_id, command)
        return Result(prompts.say("started", id=context.call_id), data={"started": True}, then=begin)
    return Result(
        prompts.say("ending", ending=vars(ending)),
        error=ErrorClass.ENVIRONMENT if ending.stopped else None,
        data={"exit_code": ending.exit_code, "stopped": ending.stopped, "seconds": ending.seconds},
    )
