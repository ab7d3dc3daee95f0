"""Records each call of a LangChain retriever as a tool call, and answers it in a replay."""

import functools
import inspect
from contextlib import AbstractContextManager
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from tracepin.sdk import agents, stubs
from tracepin.sdk.plain import Arguments, plain_arguments

# These decide what is found, so a replay that changes one must not get the recorded documents.
SETTINGS = ("k", "top_k", "search_type", "search_kwargs")
ANY_KEYWORDS = inspect.signature(lambda **keywords: None)


def install() -> None:
    invoke, ainvoke = BaseRetriever.invoke, BaseRetriever.ainvoke

    @functools.wraps(invoke)
    def watched(self: BaseRetriever, input: str, config: Any = None, **kwargs: Any) -> Any:
        with _search(self, input, kwargs) as call:
            call.result = call.result if call.answered else invoke(self, input, config, **kwargs)
        return call.result

    @functools.wraps(ainvoke)
    async def watched_async(self: BaseRetriever, input: str, config: Any = None, **kwargs: Any) -> Any:
        with _search(self, input, kwargs) as call:
            call.result = call.result if call.answered else await ainvoke(self, input, config, **kwargs)
        return call.result

    BaseRetriever.invoke, BaseRetriever.ainvoke = watched, watched_async  # type: ignore[method-assign]


def _search(retriever: BaseRetriever, query: str, options: dict[str, Any]) -> AbstractContextManager[Any]:
    name = retriever.get_name()
    if agents.current_run.get():  # In a replay this would let the model call a real tool of the same name.
        stubs.declare([name])

    def arguments() -> Arguments:
        settings = {each: value for each, value in vars(retriever).items() if each in SETTINGS and value}
        return plain_arguments(ANY_KEYWORDS, (), {"query": query} | settings | options, ignore=["run_id"])

    return agents.tool_call(name, _returns_documents, arguments)


def _returns_documents() -> list[Document]:
    """Tell a replay, by this annotation, what to turn the recorded result into."""
    return []
