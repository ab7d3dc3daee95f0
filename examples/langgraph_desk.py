"""The rail desk on LangGraph. It keeps each passenger's thread in SQLite, and searches a handbook before it thinks."""

import re

import railway
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import tracepin

PROMPT = "You are the help desk of a railway. Look things up before you answer, and keep to the fare rules."

model = ChatOpenAI(model="desk")
tracepin.record(model.root_client)  # with ainvoke, record root_async_client


class Handbook(BaseRetriever):  # A retriever needs no decorator: a replay gets the recorded documents.
    def _get_relevant_documents(self, query: str) -> list[Document]:
        return [Document(rule) for rule in railway.search_handbook(query)]


@tool
@tracepin.tool
def find_trains(booking: str) -> list[str]:
    """The next departures for a booking."""
    return railway.departures(booking)


@tool
@tracepin.tool
def get_booking(booking: str) -> dict:
    """Look up a booking."""
    return railway.booking(booking)


@tool
@tracepin.tool
def check_fare_rules(booking: str) -> str:
    """Whether a booking can be refunded."""
    return railway.fare_rules(booking)


@tool
@tracepin.tool  # moves money in production, and never runs in a replay
def issue_refund(booking: str) -> str:
    """Pay a booking back."""
    return railway.pay_back(booking)


TOOLS = [find_trains, get_booking, check_fare_rules, issue_refund]
handbook, model_with_tools = Handbook(), model.bind_tools(TOOLS)


class State(MessagesState):
    booking: str  # the latest that the passenger has named
    passages: list[Document]


def understand(state: State) -> dict:
    """Spell out what "my booking" means, which only an earlier turn can say."""
    asked = state["messages"][-1]
    named = re.search(r"booking R\d+", asked.text)
    booking = named[0] if named else state.get("booking", "a booking")
    return {"booking": booking, "messages": [HumanMessage(asked.text.replace("my booking", booking), id=asked.id)]}


def retrieve(state: State) -> dict:
    return {"passages": handbook.invoke(state["messages"][-1].text)}


def think(state: State) -> dict:
    prompt = SystemMessage("\n".join([PROMPT, *(passage.page_content for passage in state["passages"])]))
    return {"messages": [model_with_tools.invoke([prompt, *state["messages"]])]}


graph = StateGraph(State).add_sequence([understand, retrieve, think]).add_node("tools", ToolNode(TOOLS))
graph.add_edge(START, "understand")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")


@tracepin.agent
def answer(question: str, thread_id: str) -> str:
    with SqliteSaver.from_conn_string("threads.db") as saver:  # A replay never opens it.
        desk = graph.compile(checkpointer=saver)
        state = desk.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": thread_id}})
    return state["messages"][-1].text
