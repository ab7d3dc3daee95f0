"""Small helpers for text in any language."""

# These are ranges for a character class. Their scripts put no spaces between words.
HAN_AND_KANA = r"\u3040-\u30ff\u3400-\u9fff"
UNSPACED_SCRIPTS = rf"\u0e00-\u0e7f{HAN_AND_KANA}"


def truncate(text: str, max_chars: int) -> str:
    """Cut a text to at most `max_chars`, the last of which is then an ellipsis."""
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
