"""Short ways to write spans, and one tool loop in each dialect."""

import json

from tests.support.chats import calls, result, says, system, user

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "find", "description": "Finds an order.", "parameters": SCHEMA}}
LOOP = [system(), user("Where is order 12?"), calls("find", order=12), result("find", "Shipped"), says("On its way.")]
STEPS = [(LOOP[:2], LOOP[2]), (LOOP[:4], LOOP[4])]
EPOCH_S = 1_790_000_000


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [wrapped(each) for each in value]}}
    kind = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}.get(type(value))
    return {kind: str(value) if kind == "intValue" else value} if kind else {}


def pairs(attributes):
    return [{"key": key, "value": wrapped(value)} for key, value in attributes.items()]


def span(number, attributes, *, trace=1, parent=0, seconds=None, events=(), **fields):
    start, end = seconds or (number * 10, number * 10 + 2)
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "call",
        "startTimeUnixNano": str((EPOCH_S + start) * 10**9),
        "endTimeUnixNano": str((EPOCH_S + end) * 10**9),
        "attributes": pairs(attributes),
        "events": [{"name": name, "attributes": pairs(values)} for name, values in events],
    } | fields


def otlp(*spans):
    resource = {"attributes": pairs({"service.name": "shop"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def log(number, name, body, trace=1):
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}"}
    return ids | {"eventName": name, "body": wrapped(body), "timeUnixNano": (EPOCH_S + number * 10) * 10**9}


def otlp_logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {} if value is None else {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, inner in items for key, leaf in flat(f"{prefix}.{name}", inner).items()}


def made(message):
    return [{"id": call["id"], **call["function"]} for call in message.get("tool_calls", ())]


def body(history):
    return {"model": "desk", "temperature": 0.5, "messages": history, "tools": [TOOL]}


def completion(response):
    return {"choices": [{"message": response}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}


def raw(history, response):
    values = {"input.value": json.dumps(body(history)), "output.value": json.dumps(completion(response))}
    return {"openinference.span.kind": "LLM"} | values


def openinference(history, response):
    def listed(messages):
        return [{"message": m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", ())]}} for m in messages]

    parameters = json.dumps({"model": "desk", "temperature": 0.5})
    fields = {"input_messages": listed(history), "output_messages": listed([response])}
    fields |= {"invocation_parameters": parameters, "tools": [{"tool": {"json_schema": json.dumps(TOOL)}}]}
    return {"openinference.span.kind": "LLM"} | flat("llm", fields)


BARE = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "desk", "gen_ai.request.temperature": 0.5}
DEFINED = BARE | {"gen_ai.tool.definitions": json.dumps([{"type": "function", **TOOL["function"]}])}


def in_parts(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "tool_call", **call} for call in made(message)]
    return {"role": message["role"], "parts": parts or [{"type": "text", "content": message["content"]}]}


def genai(history, response, base=DEFINED):
    return base | {
        "gen_ai.system_instructions": in_parts(history[0])["parts"],
        "gen_ai.input.messages": json.dumps([in_parts(message) for message in history[1:]]),
        "gen_ai.output.messages": json.dumps([in_parts(response)]),
    }


def events(history, response):
    said = [(f"gen_ai.{message['role']}.message", message) for message in history]
    return [*said, ("gen_ai.choice", {"index": 0, "message": response})]


def openllmetry(history, response):
    numbered = {"prompt": history, "completion": [response]}
    numbered = {key: [m | {"tool_calls": made(m)} for m in messages] for key, messages in numbered.items()}
    function = TOOL["function"] | {"parameters": json.dumps(SCHEMA)}
    request = {"type": "chat", "functions": [function]}
    return BARE | flat("gen_ai", numbered) | flat("llm.request", request)


def langfuse(history, response):
    fields = {
        "type": "generation",
        "input": json.dumps({"messages": history, "tools": [TOOL]}),
        "output": json.dumps(response),
        "model": {"name": "desk", "parameters": json.dumps({"temperature": 0.5, "presence_penalty": 0})},
    }
    return flat("langfuse.observation", fields)


def vercel(history, response):
    def listed(message):
        if message["role"] == "tool":
            output = {"type": "text", "value": message["content"]}
            return [{"type": "tool-result", "toolCallId": message["tool_call_id"], "output": output}]
        return [
            {"type": "tool-call", "toolCallId": call["id"], "toolName": call["name"], "input": call["arguments"]}
            for call in made(message)
        ]

    return BARE | {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.prompt.messages": json.dumps([{"role": m["role"], "content": listed(m) or m["content"]} for m in history]),
        "ai.prompt.tools": [json.dumps({"name": "find", "description": "Finds an order.", "inputSchema": SCHEMA})],
        "ai.response.text": response["content"],
        "ai.response.toolCalls": json.dumps(listed(response)),
    }


def in_langchain(message):
    name = {"system": "System", "user": "Human", "assistant": "AI", "tool": "Tool"}[message["role"]]
    fields = {"content": message["content"] or "", "tool_call_id": message.get("tool_call_id")}
    fields["tool_calls"] = [{"id": c["id"], "name": c["name"], "args": c["arguments"]} for c in made(message)]
    return {"lc": 1, "type": "constructor", "id": ["langchain", f"{name}Message"], "kwargs": fields}


def langsmith(number, history, response):
    ids = {"id": f"run-{number}", "trace_id": "t", "dotted_order": f"{number}"}
    post = {
        "run_type": "llm",
        "start_time": f"2026-10-01T10:00:0{number}",
        "inputs": {"messages": [[in_langchain(message) for message in history]]},
        "extra": {"invocation_params": {"model": "desk", "temperature": 0.5, "tools": [TOOL]}},
    }
    return [ids | {"outputs": {"generations": [[{"message": in_langchain(response)}]]}}, ids | post]


def jaeger(number, attributes):
    tags = [{"key": key, "value": value} for key, value in attributes.items()]
    spans = [{"traceID": "1", "spanID": f"{number}", "startTime": EPOCH_S * 10**6 + number, "tags": tags}]
    return {"data": [{"traceID": "1", "spans": spans}]}


def mlflow(number, history, response):
    values = {"spanType": "CHAT_MODEL", "spanInputs": body(history), "spanOutputs": completion(response)}
    attributes = {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}
    ids = {"trace_id": "AAAAAAAAAAAAAAAAAAAAAQ==", "span_id": f"{number:016x}", "start_time_unix_nano": number}
    return {"info": {}, "data": {"spans": [ids | {"attributes": attributes}]}}


def langfuse_row(number, history, response):
    ids = {"id": f"o{number}", "traceId": "t", "type": "GENERATION", "startTime": f"2026-10-01T10:00:0{number}Z"}
    given = json.dumps([*history, {"role": "tool", "content": TOOL}])
    return ids | {"input": given, "output": response, "model": "desk", "modelParameters": {"temperature": 0.5}}


def details(number, *step):
    return log(number, "gen_ai.client.inference.operation.details", None) | {"attributes": pairs(genai(*step))}


# Each takes a step's number, history and response, and gives its records.
PRODUCERS = {
    "openinference raw": lambda n, *step: [otlp(span(n, raw(*step)))],
    "openinference flattened": lambda n, *step: [otlp(span(n, openinference(*step)))],
    "genai attributes": lambda n, *step: [otlp(span(n, genai(*step)))],
    "genai events": lambda n, *step: [otlp(span(n, DEFINED, events=events(*step)))],
    "genai logs": lambda n, *step: [otlp_logs(*(log(n, *event) for event in events(*step))), otlp(span(n, DEFINED))],
    "genai details": lambda n, *step: [otlp_logs(details(n, *step)), otlp(span(n, BARE))],
    "openllmetry tempo": lambda n, *step: [{"batches": otlp(span(n, openllmetry(*step)))["resourceSpans"]}],
    "openllmetry jaeger": lambda n, *step: [jaeger(n, openllmetry(*step))],
    "langfuse attributes": lambda n, *step: [otlp(span(n, langfuse(*step)))],
    "langfuse rows": lambda n, *step: [langfuse_row(n, *step)],
    "vercel attributes": lambda n, *step: [otlp(span(n, vercel(*step)))],
    "langsmith runs": langsmith,
    "mlflow trace": lambda n, *step: [mlflow(n, *step)],
}


def loop_from(producer):
    return [record for number, step in enumerate(STEPS, 1) for record in PRODUCERS[producer](number, *step)]
