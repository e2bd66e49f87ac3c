"""How much of each request repeats the one before, when recorded runs are replayed through the folds.

.venv/bin/python -m benchmarks.prefix FOLDER [--window TOKENS]

FOLDER holds `.jsonl` files with a run a line: {"goal", "steps": [{"tool", "arguments", "result"}]}.
"""

import argparse
import json
import os
import statistics
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import django

TARGET = 0.9


def wire(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=asdict).encode(errors="replace")


def replay(run: dict[str, Any], system: str, tools: list[Any], window: int) -> Counter[str]:
    from workers import llm
    from workers.agent import context_budget
    from workers.context import folding
    from workers.context.window import Item, Keep, folded, size

    counts: Counter[str] = Counter()

    def summarise(old: list[Item], tokens: int) -> str:
        """As long as is allowed, and new from its first byte. The request for it counts as repeating nothing."""
        counts["summaries"] += 1
        counts["summary bytes"] += size(old) * 3
        return f"{counts['summaries']} " * tokens * 2

    room = int(context_budget.usable_tokens(window)) - llm.Request(system, (), tools).tokens
    fixed = [wire(tools), wire(system)]
    items, before = [Item(llm.Message.user(run["goal"]), 1, Keep.ALWAYS)], list[bytes]()
    for n, step in enumerate([*run["steps"], None], 1):
        if size(items) > room:
            items = folded(items, folding.choose(items, room, summarise))
            counts.update(folds=1, overflows=size(items) > room)
        request = [*fixed, *(wire(item.message) for item in items)]
        # Only whole messages count as repeated.
        same = next((i for i, pair in enumerate(zip(before, request, strict=False)) if len(set(pair)) > 1), len(before))
        counts.update(requests=1, bytes=sum(map(len, request)), repeated=sum(map(len, request[:same])))
        counts.update(fixed=sum(map(len, fixed)), repeated_fixed=sum(map(len, fixed[:same])))
        before = request
        if step:
            given = step["arguments"]
            call = llm.Call(f"call_{n}", step["tool"], given if isinstance(given, dict) else {"input": given})
            items.append(Item(llm.Reply(calls=[call]).as_message(), 2 * n))
            items.append(Item(llm.Message.tool(llm.Result(call.id, step["result"] or "")), 2 * n + 1))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--window", type=int, default=32_768)
    asked = parser.parse_args()
    lines = [line for file in sorted(asked.folder.glob("*.jsonl")) for line in file.read_bytes().split(b"\n") if line]
    if not lines:
        sys.exit(f"{asked.folder} holds no runs in .jsonl files.")
    os.environ["DJANGO_SETTINGS_MODULE"] = "superagent.settings"
    django.setup()
    from workers.context import prompts
    from workers.tools import registry

    system = prompts.system_prompt("", network=False)
    tools = [tool.schema for tool in registry.tools().values()]
    runs = [replay(json.loads(line), system, tools, asked.window) for line in lines]
    whole, folded = sum(runs, Counter[str]()), [run for run in runs if run["folds"]]
    share = whole["repeated"] / whole["bytes"]
    print(f"{len(runs)} runs, {whole['requests']:,} requests, {whole['folds']} folds in {len(folded)} runs, ", end="")
    print(f"{whole['summaries']} summaries, {whole['overflows']} overflows.")
    print(f"Bytes that repeat the previous request's prefix: {share:.1%}")
    print(f"  with the requests for summaries: {whole['repeated'] / (whole['bytes'] + whole['summary bytes']):.1%}")
    history = (whole["repeated"] - whole["repeated_fixed"]) / (whole["bytes"] - whole["fixed"])
    print(f"  without the system prompt and the tools: {history:.1%}")
    print(f"  in the median run: {statistics.median(run['repeated'] / run['bytes'] for run in runs):.1%}")
    if folded:
        print(f"  in runs that fold: {sum(r['repeated'] for r in folded) / sum(r['bytes'] for r in folded):.1%}")
    sys.exit(share < TARGET or whole["overflows"] > 0)


if __name__ == "__main__":
    main()
