"""Parts of an answer, quoted in what an assertion found."""

EXCERPT_CHARS, AROUND_CHARS = 160, 40


def excerpt(text: str) -> str:
    return _quoted(text, 0, EXCERPT_CHARS) if text.strip() else "no text"


def around(text: str, start: int, end: int) -> str:
    return _quoted(text, max(0, start - AROUND_CHARS), min(end, start + EXCERPT_CHARS) + AROUND_CHARS)


def _quoted(text: str, start: int, end: int) -> str:
    before, after = "…" if start > 0 else "", "…" if end < len(text) else ""
    return f'"{before}{text[start:end]}{after}"'
