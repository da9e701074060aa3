"""Lists as they are typed in an option."""

import re


def split_list(text: str) -> list[str]:
    """The items, between commas or spaces and perhaps in brackets.

    >>> split_list("(32, 16)")
    ['32', '16']
    """
    return re.split(r"\s*,\s*|\s+", text.strip("[](), "))
