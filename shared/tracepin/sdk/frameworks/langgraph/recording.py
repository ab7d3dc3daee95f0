"""Copies the first checkpoint that a turn reads of each thread into the agent's run. It makes no read of its own."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import _loop, main

from tracepin.sdk.agents import current_run
from tracepin.sdk.frameworks.langgraph import values
from tracepin.sdk.frameworks.langgraph.savers import STATE_KEY, Saver, patch_each_class, storage_of
from tracepin.sdk.warning import warn

# A checkpoint holds only a part of these channels, or a pointer, and LangGraph fetches the rest afterwards.
STORED_APART = ("DeltaChannel", "TranscriptChannel")

Thread = dict[str, Any]


def install() -> None:
    patch_each_class(lambda kind: _watch(kind, "get_tuple", _note_read))
    for module in (main, _loop):
        _watch(module, "channels_from_checkpoint", _note_channels)


def _watch(owner: Any, name: str, note: Callable[..., None]) -> None:
    """While a run is recorded, show `note` each result and call of a function, and of its async form."""
    function, async_function = vars(owner).get(name), vars(owner).get(f"a{name}")

    def noted(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if run := current_run.get():
            try:
                note(run.state.setdefault(STATE_KEY, []), result, *args, **kwargs)
            except Exception as error:
                warn("a LangGraph thread was not recorded", type(error).__name__)
        return result

    if function:

        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            return noted(function(*args, **kwargs), args, kwargs)

        setattr(owner, name, watched)
    if async_function:

        @functools.wraps(async_function)
        async def watched_async(*args: Any, **kwargs: Any) -> Any:
            return noted(await async_function(*args, **kwargs), args, kwargs)

        setattr(owner, f"a{name}", watched_async)


def _note_read(threads: list[Thread], saved: CheckpointTuple | None, saver: Saver, config: Any) -> None:
    storage, thread_id = storage_of(saver), str(config["configurable"]["thread_id"])
    thread = next((each for each in threads if (each["storage"], each["thread_id"]) == (storage, thread_id)), None)
    if thread is None:
        threads.append(thread := {"storage": storage, "thread_id": thread_id, "checkpoints": {}})
    namespace = config["configurable"].get("checkpoint_ns", "")  # Each subgraph has its own.
    if namespace not in thread["checkpoints"]:
        with _marking_failure(thread):
            thread["checkpoints"][namespace] = saved and _described(saved)


def _note_channels(threads: list[Thread], loaded: Any, specs: object, checkpoint: Mapping[str, Any], **_: Any) -> None:
    for thread in threads:
        for recorded in list(thread["checkpoints"].values()):
            if recorded and recorded["id"] == checkpoint["id"]:
                for name, channel in loaded[0].items():
                    if type(channel).__name__ in STORED_APART and channel.is_available():
                        with _marking_failure(thread):
                            recorded["values"][name] = values.dump(channel.get())


@contextmanager
def _marking_failure(thread: Thread) -> Iterator[None]:
    """Mark a thread that could not be copied, so that no replay takes it for an empty one."""
    try:
        yield
    except Exception as error:
        thread["failure"] = str(error)
        raise


def _described(saved: CheckpointTuple) -> dict[str, Any]:
    checkpoint = saved.checkpoint
    versions, seen = checkpoint["channel_versions"], checkpoint["versions_seen"]
    # Only the order of versions matters, and redaction could take their long digits for a card's number.
    in_order = sorted({version for each in (versions, *seen.values()) for version in each.values()})
    ranks = {version: rank for rank, version in enumerate(in_order, start=1)}
    return {
        "id": checkpoint["id"],
        "step": saved.metadata.get("step", -1),
        "values": {name: values.dump(value) for name, value in checkpoint["channel_values"].items()},
        "versions": {name: ranks[version] for name, version in versions.items()},
        "seen": {node: {name: ranks[version] for name, version in each.items()} for node, each in seen.items()},
        # Each value stands under its channel's name, since redaction goes by names too.
        "writes": [[task, {name: values.dump(value)}] for task, name, value in saved.pending_writes or ()],
    }
