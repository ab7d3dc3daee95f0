"""Parts of an answer, quoted in what a failed assertion or snapshot check found."""

EXCERPT_CHARS, AROUND_CHARS = 160, 40


def excerpt(text: str) -> str:
    return f'"{window(text, 0, EXCERPT_CHARS)}"' if text.strip() else "no text"


def around(text: str, start: int, end: int) -> str:
    part = window(text, max(0, start - AROUND_CHARS), min(end, start + EXCERPT_CHARS) + AROUND_CHARS)
    return f'"{part}"'


def window(text: str, start: int, end: int) -> str:
    """Give a part of a text, with an ellipsis at each end where it was cut."""
    before, after = "…" if start > 0 else "", "…" if end < len(text) else ""
    return f"{before}{text[start:end]}{after}"
