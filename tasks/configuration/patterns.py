"""People's regular expressions, as they are configured."""

import re


def secret_pattern(pattern: str) -> str:
    try:
        if re.compile(pattern).search("") or len(re.findall(pattern, "A plain line of text.")) > 2:
            raise ValueError(f"{pattern[:64]!r} would take out ordinary text")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern[:64]!r} is no regular expression ({error})") from None
    return pattern
