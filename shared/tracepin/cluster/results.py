"""Celery's result backend, for tasks whose real results are in the database."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery.backends.redis import RedisBackend
from redis import RedisError

from tracepin.cluster.broker_faults import diagnose

log = logging.getLogger(__name__)


class BestEffortBackend(RedisBackend):
    """Lets a task end when Redis refuses its result. The reconciler closes a round whose chord never fires.

    Otherwise Celery never acknowledges the task, and the process takes one task fewer at a time from then on.
    """

    def store_result(self, *args: Any, **kwargs: Any) -> None:
        with _left_to_the_reconciler():
            super().store_result(*args, **kwargs)

    def on_chord_part_return(self, *args: Any, **kwargs: Any) -> None:
        with _left_to_the_reconciler():
            super().on_chord_part_return(*args, **kwargs)


@contextmanager
def _left_to_the_reconciler() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        log.warning(
            "a task's result could not be stored in the broker, so only the database has it %s", diagnose(error)
        )
