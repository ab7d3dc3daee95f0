"""LangGraph agents, written as its docs show. Run as a script, it holds a conversation with each in production."""

import asyncio
import hashlib
import os
from datetime import date
from pathlib import Path
from typing import Annotated

from langchain_core.messages import ToolMessage
from langchain_core.tools import create_retriever_tool, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import tracepin

model = ChatOpenAI(model="parrot")
tracepin.record(model.root_client)
tracepin.record(model.root_async_client)

embeddings = OpenAIEmbeddings(model="words", check_embedding_ctx_length=False)
retriever = InMemoryVectorStore.from_texts(["Bikes travel free.", "Dogs pay half."], embeddings).as_retriever(
    search_kwargs={"k": 1}
)


class Trip(BaseModel):
    day: date


class State(MessagesState):
    trip: Trip
    notes: Annotated[list[str], DeltaChannel(lambda notes, writes: sum(writes, notes))]


def touch_the_world(what):
    with Path(os.environ["REAL_CALLS"]).open("a") as log:
        print(what, file=log)


@tool
@tracepin.tool
def book(text: str, runtime: ToolRuntime):
    """Book a trip."""
    touch_the_world("book")
    return Command(update={"messages": [ToolMessage("Booked.", tool_call_id=runtime.tool_call_id)]})


@tool(response_format="content_and_artifact")
@tracepin.tool
def cite(text: str):
    """Quote the handbook."""
    documents = retriever.invoke(text)
    return documents[0].page_content, documents


@tool
@tracepin.tool
def pay(text: str) -> str:
    """Pay, once a person has agreed."""
    agreed = interrupt({"pay": text})
    touch_the_world("pay")
    return f"Paid: {agreed}"


TOOLS = [book, cite, pay, create_retriever_tool(retriever, "search", "Search the handbook.")]
model_with_tools = model.bind_tools(TOOLS)


def think(state: State) -> dict:
    known = f"Day {state['trip'].day.day if 'trip' in state else None}, notes {state['notes']}"
    reply = model_with_tools.invoke([("system", known), *state["messages"]])
    return {"messages": [reply], "trip": Trip(day=date(2030, 1, 2)), "notes": ["thought"]}


builder = StateGraph(State).add_node(think).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")


def confirm(state: MessagesState) -> dict:
    return {"messages": [model.invoke([*state["messages"], ("user", interrupt("Sure?"))])]}


def draft(state: MessagesState) -> dict:
    return {"messages": [model.invoke(state["messages"])]}


inner = StateGraph(MessagesState).add_sequence([draft, confirm]).add_edge(START, "draft").compile()
nested = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile(InMemorySaver())


def next_input(question, state):
    return Command(resume=question) if state.interrupts else {"messages": [("user", question)]}


def reply_in(result):
    return str(result["__interrupt__"][0].value) if "__interrupt__" in result else result["messages"][-1].text


@tracepin.agent
async def answer(question: str, thread_id: str, kind: str = "sync") -> str:
    config = {"configurable": {"thread_id": thread_id}}
    if kind == "nested":
        return reply_in(nested.invoke(next_input(question, nested.get_state(config)), config))
    if kind == "async":
        config = {"configurable": {"thread_id": hashlib.sha256(thread_id.encode()).hexdigest()}}
        async with AsyncSqliteSaver.from_conn_string(os.environ["THREADS"]) as saver:
            await saver.setup()
            graph = builder.compile(saver)
            await graph.aupdate_state(config, {"notes": ["asked"]}, as_node="tools")
            return reply_in(await graph.ainvoke({"messages": [("user", question)]}, config))
    with SqliteSaver.from_conn_string(os.environ["THREADS"]) as saver:
        graph = builder.compile(saver)
        return reply_in(graph.invoke(next_input(question, graph.get_state(config)), config))


CONVERSATIONS = {
    ("ann@rail-mail.com", "sync"): ["book for ann@rail-mail.com", "cite dogs", "pay 5", "yes"],
    ("bob@rail-mail.com", "async"): ["search bikes", "cite bikes"],
    ("third", "nested"): ["hello", "go on"],
}


async def main():
    for (thread_id, kind), questions in CONVERSATIONS.items():
        with tracepin.session():
            for question in questions:
                print(await answer(question, thread_id, kind))


if __name__ == "__main__":
    asyncio.run(main())
