from tracepin import Answer


def is_brief(answer: Answer) -> None:
    words = len(answer.text.split())
    assert words <= 80, f"{words} words"
