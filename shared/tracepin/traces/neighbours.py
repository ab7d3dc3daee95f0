"""Fill in what one span lost of a call from the calls before and after it."""

from tracepin.model.chat import INSTRUCTION_ROLES, RESPONSES_EXTRAS, Message, read_messages, text_of
from tracepin.model.trace import gist_of
from tracepin.traces.spans.span_record import SpanRecord


def mend_from_neighbours(calls: list[SpanRecord]) -> None:
    """Mend each response from its repeat in the next call's history, or that history from the response."""
    asked: dict[int, SpanRecord] = {}  # by a hash of the history
    answered: dict[str | None, SpanRecord] = {}
    for number, call in enumerate(calls):
        _add_stored_history(call, answered)
        _add_omitted_history(call, calls[:number])
        history, so_far = call.messages or [], 0
        for place, message in enumerate(history):
            if message["role"] == "assistant" and (earlier := asked.get(so_far)):
                history[place] = _mended(earlier, message, history[place + 1 : place + 2], call.terse)
                if call.flattened and not earlier.flattened:
                    history[:place] = earlier.messages or ()
            # One view of a call may name as `developer` the message that another names as `system`.
            gist = text_of(message) if message["role"] in INSTRUCTION_ROLES else gist_of(history[place])
            so_far = hash((so_far, gist))
        if history and not call.error:
            asked[so_far] = call
        if call.response_id and call.response:
            answered[call.response_id] = call


def _mended(earlier: SpanRecord, echo: Message, following: list[Message], is_terse: bool) -> Message:
    response = earlier.response
    if response is None or "response" in earlier.cut:
        if (echo.get("tool_calls") or text_of(echo)) and not (is_terse and response):
            earlier.response = read_messages([echo])[0]
            earlier.cut = [part for part in earlier.cut if part != "response"]
        return echo
    if not response.get("tool_calls") or not any(message["role"] == "tool" for message in following):
        return echo
    ids = [made["id"] for made in echo.get("tool_calls") or ()]
    lacks_calls = not ids or (not any(ids) and len(ids) == len(response["tool_calls"]))
    lacks_text = is_terse and not text_of(echo) and gist_of(echo)[2:] == gist_of(response)[2:]
    return response if lacks_calls or lacks_text else echo


def _add_stored_history(call: SpanRecord, answered: dict[str | None, SpanRecord]) -> None:
    extras = dict(call.settings.get(RESPONSES_EXTRAS, {}))
    earlier = answered.get(str(extras.pop("previous_response_id", None)))
    if earlier and earlier.response and "previous_response_id" not in earlier.settings.get(RESPONSES_EXTRAS, ()):
        _continue_from(earlier, call, [earlier.response])
        call.settings = {key: value for key, value in call.settings.items() if key != RESPONSES_EXTRAS}
        call.settings |= {RESPONSES_EXTRAS: extras} if extras else {}


def _add_omitted_history(call: SpanRecord, before: list[SpanRecord]) -> None:
    """Complete a call that shows only what was new: some tools' results, perhaps after the calls that they answer."""
    history = call.messages or []
    opening = next((message for message in history if message["role"] not in INSTRUCTION_ROLES), None)
    if opening is None or "previous_response_id" in call.settings.get(RESPONSES_EXTRAS, ()):
        return
    is_result = opening["role"] == "tool"
    if is_result:
        call_id = opening.get("tool_call_id")
    elif opening.get("tool_calls") and not any(message["role"] == "user" for message in history):
        call_id = opening["tool_calls"][0]["id"]
    else:
        return
    for earlier in reversed(before if call_id else ()):
        made = (earlier.response or {}).get("tool_calls") or ()
        if earlier.messages and earlier.response and any(each["id"] == call_id for each in made):
            _continue_from(earlier, call, [earlier.response] if is_result else [])
            if call.tools is None:
                call.tools, call.has_sent_tools = earlier.tools, earlier.has_sent_tools
            return


def _continue_from(earlier: SpanRecord, call: SpanRecord, between: list[Message]) -> None:
    """Put an earlier call's history before a call's own messages, with whatever that history lacks."""
    sent = call.messages or []
    system = [message for message in sent[:1] if message["role"] in INSTRUCTION_ROLES]
    before = earlier.messages or []
    if system and before and before[0]["role"] in INSTRUCTION_ROLES:
        before = before[1:]  # instructions are not inherited
    call.messages = [*system, *before, *between, *sent[len(system) :]]
    if "messages" in earlier.cut or not earlier.messages:
        call.cut.append("messages")
    call.gaps = [*call.gaps, *earlier.gaps]
