"""Whether a graph is sound, before any of it runs."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from tasks import limits
from tasks.errors import Invalid
from tasks.graphs import conditions
from tasks.graphs.nodes import NodeSpec
from tasks.models import Role
from tasks.models.roles import NETWORKS, Risk
from tasks.text.spelling import suggest

# These are offered only to a Role that names them, or has the network.
_REACHING_OUT = ("fetch", "web_search")


class Unsound(Invalid):
    def __init__(self, node: str, setting: str, problem: str) -> None:
        super().__init__(f"{node} > {setting}: {problem}{'' if problem.endswith(('.', '?')) else '.'}")


def ancestors(nodes: Mapping[str, NodeSpec]) -> dict[str, set[str]]:
    """All that each node comes after, in an order in which they can run."""
    for node in nodes.values():
        for name in set(node.after) - nodes.keys():
            raise Unsound(node.id, "after", f"there is no node {name[:64]!r}; {suggest(name, nodes)}")
    found: dict[str, set[str]] = {}
    try:
        for key in TopologicalSorter({key: node.after for key, node in nodes.items()}).static_order():
            found[key] = set(nodes[key].after).union(*(found[each] for each in nodes[key].after))
    except CycleError as error:
        raise Unsound(error.args[1][0], "after", f"this is a cycle: {' → '.join(error.args[1])}") from None
    return found


def check_shape(new: Sequence[NodeSpec], kept: Iterable[NodeSpec] = ()) -> dict[str, NodeSpec]:
    """Return the whole graph."""
    nodes, seen = {node.id: node for node in kept}, set()
    for node in new:
        if node.id in seen:
            raise Unsound(node.id, "id", "two nodes have this id")
        seen.add(node.id)
        nodes[node.id] = node
    if len(nodes) > limits.NODES:
        raise Unsound(new[-1].id, "id", f"the graph is too wide, as the limit is {limits.NODES} nodes")
    before = ancestors(nodes)
    for node in new:
        earlier, item = {"input", *before[node.id]}, {"item"} if node.each else set()
        own = earlier | item | {node.id}
        for setting, readable in {"each": earlier, "when": earlier | item, "until": own, "approve": own}.items():
            condition = getattr(node, setting)
            if condition and (setting, condition) != ("approve", "true"):
                _check_reading(node, setting, readable, nodes)
        if node.back_to and node.back_to not in before[node.id] | {node.id}:
            raise Unsound(node.id, "back_to", f"{node.back_to[:64]!r} is not a node that this one comes after")
    return nodes


def _check_reading(node: NodeSpec, setting: str, readable: set[str], nodes: Mapping[str, NodeSpec]) -> None:
    source, *path = conditions.path_of(getattr(node, setting))
    if source not in readable:
        raise Unsound(node.id, setting, f"it reads {source!r}, and may read only {', '.join(sorted(readable)[:20])}")
    # A misspelt field would be missing in every run, and its node would be skipped with no word.
    schema = (nodes[source].output if source in nodes else None) or {}
    fields = [*schema.get("properties", ()), *schema.get("required", ())]
    if path and "properties" in schema and path[0] not in fields:
        raise Unsound(node.id, setting, f"the output of {source} has no {path[0]!r}; {suggest(path[0], fields)}")


def roles_for(node: NodeSpec, known: Sequence[Role], bounds: Sequence[Role], risks: Mapping[str, str]) -> list[Role]:
    """Those that may take a node, under the Roles of its ancestors, the nearest first. `risks` is by tool."""
    name = (node.role or bounds[0].name).lower()
    named = [role for role in known if role.name.lower() == name] or [r for r in known if r.capability == name]
    if not named:
        raise Unsound(node.id, "role", f"there is no Role {name[:64]!r}; {suggest(name, [r.name for r in known])}")
    if not node.role:
        return named  # It is its parent's, and is narrowed as that is.
    excess = {role: next(filter(None, (_excess(role, bound, risks) for bound in bounds)), "") for role in named}
    if all(excess.values()):
        raise Unsound(node.id, "role", f"{excess[named[0]]}, and a child never has more permissions than its parent")
    fit = [role for role in named if not excess[role]]
    # Or a change would go to the reviewer whenever that is the less busy.
    return [a for a in fit if not any(_excess(b, a, risks) and not _excess(a, b, risks) for b in fit)] or fit


def may_use(role: Role, key: str, risk: str) -> bool:
    """Whether any call of a tool, or of a whole risk class, could run."""
    return (key not in _REACHING_OUT or role.may_reach_out(key)) and not role.always_denies(key, risk)


def _excess(role: Role, bound: Role, risks: Mapping[str, str]) -> str:
    if NETWORKS.index(role.network) > NETWORKS.index(bound.network):
        return f"the Role {role} has more of the network than {bound} has"
    classes = {**{risk: risk for risk in Risk.values}, **dict.fromkeys(_REACHING_OUT, Risk.READ), **risks}
    for key in classes if role.tools is None else role.tools.keys() & classes.keys():
        if may_use(role, key, classes[key]) and not may_use(bound, key, classes[key]):
            return f"the Role {role} may use {key}, which {bound} may not"
    return ""


def check_verification(nodes: Mapping[str, NodeSpec], roles: Mapping[str, Sequence[Role]]) -> None:
    """For a repository with no checks: each node that can change it must be judged, by itself or by a later one."""

    def edits(key: str) -> bool:
        return any(may_use(role, tool, Risk.WRITE) for role in roles[key] for tool in ("shell", "write_file"))

    before = ancestors(nodes)
    judges = [key for key, node in nodes.items() if node.checks or node.review or node.approve or node.until]
    judged = set(judges).union(*(before[key] for key in judges))
    for key in roles:
        if key not in judged and edits(key):
            problem = "its change would have no verification; give it or a later node checks, review or approve"
            raise Unsound(key, "checks", problem)
