"""Fine-tuning files, each rewritten as the conversation log that it stands for."""

from typing import Any

from tracepin.apis.reading import expecting


def as_conversation(record: dict[str, Any]) -> dict[str, Any] | None:
    """Rewrite a fine-tuning example as a conversation, or give None if it needs no rewriting, as is usual."""
    match record:
        case {"input": {"messages": _} as asked, "preferred_output": preferred, **rest}:
            rest.pop("non_preferred_output", None)
            with expecting("the preference example"):
                return {**rest, **asked, "messages": [*asked["messages"], *preferred]}
        case {"messages": list(messages)} if any(isinstance(each, dict) and "weight" in each for each in messages):
            with expecting("the training example"):  # an endpoint refuses a message with a weight
                return record | {"messages": [{k: v for k, v in each.items() if k != "weight"} for each in messages]}
        case {"prompt": str(prompt), "completion": str(completion), **rest} if "messages" not in rest:
            return rest | {
                "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": completion}]
            }
    return None
