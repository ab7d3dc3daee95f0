"""To be written."""


def install() -> None: ...
