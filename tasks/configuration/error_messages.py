"""Turn a pydantic validation error into one sentence that says where in the document the problem is."""

from typing import Any

# Replaces a secret value, so that the message does not quote it.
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


def explain(error: Any, typed: Any, within: str = "") -> str:
    """Describe one error. If `typed` is only a part of the document, `within` is the path to that part."""
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        problem = "this is required"
    elif error["type"] == "string_pattern_mismatch":
        pattern = error["ctx"]["pattern"]
        form = "an http or https URL" if pattern.startswith("^https?://") else _FORMS.get(pattern, f"like {pattern}")
        problem = f"this must be {form}"
    elif error["type"] == "too_short" and error["ctx"]["min_length"] == 1:
        problem = "this must name at least one"
    elif expected := _EXPECTED.get(error["type"]):
        problem = f"this must be {expected}, not {_describe(error['input'])}"
        if error["type"] == "string_type" and isinstance(error["input"], dict):
            problem += "; put quotes around text that contains ': '"
    else:
        problem = error["msg"][0].lower() + error["msg"][1:]
    return f"{_location(error['loc'], typed, within)}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"


def _describe(value: object) -> str:
    kinds = {dict: "a mapping", list: "a list", type(None): "empty"}
    return "what was given" if value is HIDDEN else kinds.get(type(value)) or repr(value)[:64]


def _location(path: tuple[str | int, ...], typed: Any, within: str) -> str:
    """Describe a location in the document, using an entry's name if it has one."""
    words = [within] if within else []
    for key in path:
        if isinstance(key, int):
            typed = typed[key] if isinstance(typed, list) else typed
            name = _get_ignoring_case("name", typed) or _get_ignoring_case("id", typed)
            words.append(name[:64] if name and isinstance(name, str) else f"entry {key + 1}")
        elif key != "[key]":
            typed = _get_ignoring_case(key, typed)
            words.append(key[:64])
    return f"In {' > '.join(words)}" if words else "At the top of the configuration"


def _get_ignoring_case(key: str, typed: object) -> object:
    return {name.strip().lower(): value for name, value in typed.items()}.get(key) if isinstance(typed, dict) else None
