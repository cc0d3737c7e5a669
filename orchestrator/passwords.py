"""Hides the passwords in URLs before they are shown or logged."""

import re

_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/:@]*:\S*|[^\s/]+)@")
"""Matches `user:password@` or `token@`. A password may itself contain `@` or `/`."""
_PARAMETER = re.compile(
    r"((?:[?&;]|%3B)\w*(?:password|passwd|pwd|secret|secret_key|token)(?:=|%3D))[^\s&;]+",
    re.IGNORECASE,
)


def hide_passwords(text: str) -> str:
    """Replace the credentials of every URL in the text with `***`."""
    return _PARAMETER.sub(r"\1***", _CREDENTIALS.sub("***@", text))
