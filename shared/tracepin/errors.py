"""The failures that reach a user as one line, and the exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    PASS = 0
    REGRESSION = 1
    USAGE = 2
    INCONCLUSIVE = 3
    UNFINISHED = 4


class TracepinError(Exception):
    """A failure that a user sees as one line. The message names the cause and the remedy."""

    exit_code: Exit


class UsageError(TracepinError):
    """Wrong usage, settings or input: trying again changes nothing."""

    exit_code = Exit.USAGE


class OperationalError(TracepinError):
    """Something outside the change under test stopped the work: trying again may help."""

    exit_code = Exit.UNFINISHED
