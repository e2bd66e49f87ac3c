"""A flaw that pydantic found in a document, as one sentence that says where it is."""

from typing import Any

# Stands for a value that must not be shown.
HIDDEN = object()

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
_FORMS = {r"^[\w.-]+/[\w.-]+$": "a name such as acme/shop"}


def explain(flaw: Any, typed: Any, within: str = "") -> str:
    """`within` is where `typed` stands, if it is only a part of the document."""
    if flaw["type"] == "value_error":
        problem = str(flaw["ctx"]["error"])
    elif flaw["type"] == "missing":
        problem = "this is required"
    elif flaw["type"] == "string_pattern_mismatch":
        pattern = flaw["ctx"]["pattern"]
        form = "an http or https URL" if pattern.startswith("^https?://") else _FORMS.get(pattern, f"like {pattern}")
        problem = f"this must be {form}"
    elif flaw["type"] == "too_short" and flaw["ctx"]["min_length"] == 1:
        problem = "this must name at least one"
    elif expected := _EXPECTED.get(flaw["type"]):
        problem = f"this must be {expected}, not {_describe(flaw['input'])}"
        if flaw["type"] == "string_type" and isinstance(flaw["input"], dict):
            problem += "; put quotes around text that holds ': '"
    else:
        problem = flaw["msg"][0].lower() + flaw["msg"][1:]
    return f"{_place(flaw['loc'], typed, within)}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"


def _describe(value: object) -> str:
    kinds = {dict: "a mapping", list: "a list", type(None): "empty"}
    return "what was given" if value is HIDDEN else kinds.get(type(value)) or repr(value)[:64]


def _place(path: tuple[str | int, ...], typed: Any, within: str) -> str:
    """Say where in the document, calling an entry by its name where it has one."""
    words = [within] if within else []
    for key in path:
        if isinstance(key, int):
            typed = typed[key] if isinstance(typed, list) else typed
            name = _under("name", typed) or _under("id", typed)
            words.append(name[:64] if name and isinstance(name, str) else f"entry {key + 1}")
        elif key != "[key]":
            typed = _under(key, typed)
            words.append(key[:64])
    return f"In {' > '.join(words)}" if words else "At the top of the configuration"


def _under(key: str, typed: object) -> object:
    return {name.strip().lower(): value for name, value in typed.items()}.get(key) if isinstance(typed, dict) else None
