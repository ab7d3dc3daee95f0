"""One turn as each API's own request log has it, with the habits that the other APIs do not share."""

from tests.support.strict_provider import ANSWER, CITIES, response

PIXELS = "iVBORw0KGgo="
IMAGE = f"data:image/png;base64,{PIXELS}"
PROMPT = "You give forecasts."
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]}
OUTPUT = {
    "type": "object",
    "properties": {"summary": {"type": "string", "maxLength": 80}},
    "required": ["summary"],
    "additionalProperties": False,
}


def chat_request(question="Oslo and Bergen?"):
    call = {"id": "functions.forecast:0", "type": "function", "function": {"name": "forecast", "arguments": "{"}}
    earlier = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call["id"], "content": ""}]
    asked = [{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    return {
        "model": "plain",
        "messages": [
            {"role": "developer", "content": PROMPT},
            {"role": "assistant", "content": "Welcome."},
            {"role": "user", "content": "Hello."},
            *earlier,
            *earlier,
            {"role": "assistant", "content": ""},
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": asked},
        ],
        "tools": [{"type": "function", "function": {"name": "forecast", "parameters": CITY}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "out", "strict": True, "schema": OUTPUT}},
        "tool_choice": "auto",
        "temperature": 1.4,
        "top_p": 0.9,
        "seed": 7,
        "stop": "END",
        "max_tokens": 300,
    }


def responses_request(question="Oslo and Bergen?"):
    long_id, image = "call_" + "x" * 55, {"type": "input_image", "image_url": IMAGE, "detail": "low"}
    return {
        "model": "thinker",
        "instructions": PROMPT,
        "input": [
            {"role": "user", "content": "Hello."},
            {"type": "reasoning", "id": "rs_0", "summary": [], "encrypted_content": "of-another-account"},
            {"type": "function_call", "id": "fc_0", "call_id": long_id, "name": "forecast", "arguments": "{}"},
            {"type": "function_call_output", "call_id": long_id, "output": [image]},
            {"type": "reasoning", "id": "rs_stored", "summary": []},
            {"role": "assistant", "content": "Where?"},
            {"role": "user", "content": [{"type": "input_text", "text": question}, image]},
        ],
        "tools": [{"type": "function", "name": "forecast", "parameters": CITY, "strict": False}],
        "reasoning": {"effort": "minimal", "summary": "auto"},
        "text": {"verbosity": "low", "format": {"type": "json_object"}},
        "parallel_tool_calls": True,
        "store": True,
    }


def anthropic_request(question="Oslo and Bergen?"):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}
    thought = {"type": "thinking", "thinking": "Ask.", "signature": "of-the-text-before-redaction"}
    call = {"type": "tool_use", "id": "toolu_0", "name": "forecast", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "toolu_0", "is_error": True, "content": [image]}
    return {
        "model": "thinker",
        "system": [{"type": "text", "text": PROMPT, "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": "Hello."},
            {"role": "assistant", "content": [thought, call]},
            {"role": "user", "content": [result]},
            {"role": "assistant", "content": "Where?"},
            {"role": "user", "content": [{"type": "text", "text": question}, image]},
        ],
        "tools": [{"name": "forecast", "input_schema": CITY | {"additionalProperties": False}, "strict": True}],
        "output_config": {"format": {"type": "json_schema", "schema": OUTPUT}},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "max_tokens": 2000,
    }


REQUESTS = {"openai-chat": chat_request, "openai-responses": responses_request, "anthropic": anthropic_request}


def log(api, turns):
    for number in range(turns):
        first = REQUESTS[api](f"Oslo and Bergen, on day {number}?")
        calling = response(api, first, "", CITIES)
        second = _with_results(api, first, calling)
        for request, reply in ((first, calling), (second, response(api, second, ANSWER, ()))):
            yield {"request": request, "response": reply, "metadata": {"topic": api}}


def _with_results(api, request, calling):
    results = [(f"c_{city}", f"Forecast: rain in {city}") for city in CITIES]
    if api == "openai-responses":
        outputs = [{"type": "function_call_output", "call_id": name, "output": text} for name, text in results]
        return request | {"input": [*request["input"], *calling["output"], *outputs]}
    if api == "anthropic":
        blocks = [{"type": "tool_result", "tool_use_id": name, "content": text} for name, text in results]
        more = [{"role": "assistant", "content": calling["content"]}, {"role": "user", "content": blocks}]
    else:
        more = [calling["choices"][0]["message"]]
        more += [{"role": "tool", "tool_call_id": name, "content": text} for name, text in results]
    return request | {"messages": [*request["messages"], *more]}
