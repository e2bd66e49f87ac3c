"""A flaw that pydantic found in a document, as one sentence that says where it is."""

from typing import Any

_EXPECTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping of names to values",
    "model_type": "a mapping of names to values",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "int_from_float": "a whole number",
}


def explain(flaw: Any, typed: Any) -> str:
    if flaw["type"] == "value_error":
        problem = str(flaw["ctx"]["error"])
    elif flaw["type"] == "missing":
        problem = "this is required"
    elif expected := _EXPECTED.get(flaw["type"]):
        problem = f"this must be {expected}, not {_describe(flaw['input'])}"
        if flaw["type"] == "string_type" and isinstance(flaw["input"], dict):
            problem += "; put quotes around text that holds ': '"
    else:
        problem = flaw["msg"][0].lower() + flaw["msg"][1:]
    return f"{_place(flaw['loc'], typed)}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"


def _describe(value: object) -> str:
    kinds = {dict: "a mapping", list: "a list", type(None): "empty"}
    return kinds.get(type(value)) or repr(value)[:64]


def _place(path: tuple[str | int, ...], typed: Any) -> str:
    """Say where in the document, calling an entry by its name where it has one."""
    words = []
    for key in path:
        if isinstance(key, int):
            typed = typed[key] if isinstance(typed, list) else typed
            name = _under("name", typed)
            words.append(name[:64] if name and isinstance(name, str) else f"entry {key + 1}")
        elif key != "[key]":
            typed = _under(key, typed)
            words.append(key[:64])
    return f"In {' > '.join(words)}" if words else "At the top of the configuration"


def _under(key: str, typed: object) -> object:
    return {name.strip().lower(): value for name, value in typed.items()}.get(key) if isinstance(typed, dict) else None
