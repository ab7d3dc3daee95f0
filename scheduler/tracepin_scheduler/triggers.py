"""Take CI's requests off the Redis stream, and answer each until its run ends."""

import logging
import re
import time

import redis
from pydantic import ValidationError

from tracepin import codec
from tracepin.cluster.queues import SETTLING_S
from tracepin.cluster.triggers import KEY_PATTERN, MAX_REQUEST_BYTES, REQUESTS, TriggerReply, TriggerRequest, replies
from tracepin.config.project import Config
from tracepin.errors import Exit, UsageError
from tracepin.model.money import Budget
from tracepin.model.report import RunResult
from tracepin.model.run import Run, Status
from tracepin.model.settings import describe
from tracepin.store import runs, shards, suites, triggers
from tracepin.store.database import TRIGGER_LOCK, Connection, Database, DatabaseUnavailable, drop_if_frozen, lock
from tracepin.store.triggers import Trigger
from tracepin_scheduler import lifecycle
from tracepin_scheduler.drift_schedule import KEY_PREFIX
from tracepin_scheduler.estimate import caps
from tracepin_scheduler.planning.spec import plan_run
from tracepin_scheduler.status import blocked_reason

REQUESTS_A_TICK = 50
REPLY_EVERY_S = 1
REPLIES_KEPT, REPLIES_KEPT_S = 20, 86400


# The oldest entry's id, key and request, cut just past their limits so that a huge one never leaves Redis.
OLDEST_REQUEST = """
local entry = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
if not entry then return nil end
local fields = {key = '', request = ''}
for i = 1, #entry[2], 2 do fields[entry[2][i]] = entry[2][i + 1] end
return {entry[1], string.sub(fields.key, 1, 201), string.sub(fields.request, 1, ARGV[1] + 1)}
"""

log = logging.getLogger(__name__)


class TriggerConsumer:
    """Turns CI's requests into runs. Each stays on the stream until its run is stored; its key makes a repeat safe."""

    def __init__(self, config: Config, client: redis.Redis, database: Database) -> None:
        self._config, self._client, self._database = config, client, database
        self._oldest = client.register_script(OLDEST_REQUEST)
        self._reported_at = self._settled_at = 0.0

    def serve(self) -> None:
        try:
            for _ in range(REQUESTS_A_TICK):
                if not (entry := self._oldest([REQUESTS], [MAX_REQUEST_BYTES])):
                    break
                self._take(*entry)
            self._answer()
        except redis.RedisError:
            self._settled_at = time.monotonic() + SETTLING_S
            raise

    def _take(self, entry_id: bytes, raw_key: bytes, body: bytes) -> None:
        key = raw_key.decode(errors="replace")
        try:
            if not re.fullmatch(KEY_PATTERN, key):
                key = entry_id.decode()
                raise UsageError(f"the field key must match {KEY_PATTERN}")
            request = _read(body)
            with self._database.write() as connection:
                drop_if_frozen(connection)
                lock(connection, TRIGGER_LOCK)
                self._start_or_attach(connection, key, request)
        except UsageError as error:
            log.info("a request was refused", extra={"trigger": key})
            self._reply(key, TriggerReply(result=RunResult(Exit.USAGE, str(error))))
        except (DatabaseUnavailable, redis.RedisError):
            raise
        except Exception:  # left on the stream, it would block every later request
            log.exception("a request could not be handled", extra={"trigger": key})
            failure = RunResult(Exit.UNFINISHED, "the scheduler failed on this request; see its log")
            self._reply(key, TriggerReply(result=failure))
        self._client.xdel(REQUESTS, entry_id)

    def _start_or_attach(self, connection: Connection, key: str, request: TriggerRequest) -> None:
        digest = codec.fingerprint(request.model_dump(exclude_defaults=True, exclude={"typed"}))
        if known := triggers.find(connection, key):
            if known.request_digest != digest:
                raise UsageError(
                    f"the key {key} belongs to run {known.run_id}, which was a different request; use a new key"
                )
            self._attach(connection, key, runs.get(connection, known.run_id))
            return

        suite, spec = plan_run(connection, self._config, request)
        # CI may lower the operator's caps, and never raise them.
        most_calls, most_cost = caps(connection, self._config, suite, spec, Budget())
        budget = Budget.model_construct(
            max_calls=min(most_calls, request.max_calls or most_calls),
            max_cost=min(filter(None, (most_cost, request.caps.max_cost)), default=None),
        )
        run_id = lifecycle.start(connection, self._config, suite, spec, budget)
        pull_request = codec.as_name(request.pull_request) if request.pull_request else None
        trigger = Trigger(key, run_id, digest, pull_request, spec.commit)
        _cancel_older_commits(connection, trigger)
        log.info("a request became a run", extra={"trigger": key, "run": run_id})
        triggers.add(connection, trigger)

    def _attach(self, connection: Connection, key: str, run: Run) -> None:
        """Answer a repeated request from the run that it started before, which is resumed if it had stopped."""
        if run.status is Status.STOPPED:
            lifecycle.resume(connection, self._config, run.id, Budget())
        suite = suites.get(connection, run.suite_id)
        notice = (
            f"This key already belongs to run {run.id}, on {suite.name}@{suite.version}; a new run needs a new key."
        )
        self._reply(key, TriggerReply(run.id, notice=notice))
        triggers.mark(connection, key, answered=False)

    def _answer(self) -> None:
        report_progress = time.monotonic() - self._reported_at >= REPLY_EVERY_S
        with self._database.read() as connection:
            waiting = [each for each in triggers.unanswered(connection) if not each.key.startswith(KEY_PREFIX)]
            answers = {each.key: self._news(connection, each.run_id, report_progress) for each in waiting}
        for key, reply in answers.items():
            if reply:
                self._reply(key, reply)
            if reply and reply.result:
                with self._database.write() as connection:
                    triggers.mark(connection, key, answered=True)
        if report_progress:
            self._reported_at = time.monotonic()

    def _news(self, connection: Connection, run_id: int, report_progress: bool) -> TriggerReply | None:
        run = runs.get(connection, run_id)
        if run.status is not Status.RUNNING:
            result = lifecycle.result_of(connection, run)
            if not self._config.cluster.trace_text_in_replies:
                result = result.without_trace_text()
            return TriggerReply(run_id, result=result)
        if not report_progress:
            return None
        progress = None if run.round is None else shards.progress(connection, run_id, run.round)
        waiting = blocked_reason(connection, self._client, run_id) if time.monotonic() > self._settled_at else None
        return TriggerReply(run_id, progress, waiting=waiting)

    def _reply(self, key: str, reply: TriggerReply) -> None:
        pipeline = self._client.pipeline()
        pipeline.xadd(replies(key), {"reply": codec.encode(reply)}, maxlen=REPLIES_KEPT, approximate=False)
        pipeline.expire(replies(key), REPLIES_KEPT_S)
        pipeline.execute(raise_on_error=False)


def _read(body: bytes) -> TriggerRequest:
    if len(body) > MAX_REQUEST_BYTES:
        raise UsageError("the request is over the limit of 1 MiB; shorten its prompt or its tools")
    try:
        return TriggerRequest.model_validate_json(body)
    except ValidationError as error:
        raise UsageError(f"the request is malformed: {describe(error)[:500]}") from None


def _cancel_older_commits(connection: Connection, new: Trigger) -> None:
    """Cancel the pull request's runs of commits that were seen earlier, so a re-run old job cancels nothing newer."""
    for old in triggers.of_pull_request(connection, new.pull_request) if new.pull_request else ():
        if old.commit == new.commit:
            break
        lifecycle.cancel(connection, old.run_id, f"for the newer commit {new.commit}, which is run {new.run_id}")
