"""The rail desk on LangGraph: retrieve, then think and act until there is an answer."""

import railway
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import tracepin

PROMPT = "You are the help desk of a railway. Look things up before you answer, and keep to the fare rules."

model = ChatOpenAI(model="desk")
tracepin.record(model.root_client)  # with ainvoke, record root_async_client


@tracepin.tool  # retrieval is a tool too, so that a replay sees the recorded passages
def search_handbook(query: str) -> list[str]:
    return railway.search_handbook(query)


@tracepin.tool
def find_trains(booking: str) -> list[str]:
    """The next departures for a booking."""
    return railway.departures(booking)


@tracepin.tool
def get_booking(booking: str) -> dict:
    """Look up a booking."""
    return railway.booking(booking)


@tracepin.tool
def check_fare_rules(booking: str) -> str:
    """Whether a booking can be refunded."""
    return railway.fare_rules(booking)


@tracepin.tool  # moves money in production, and never runs in a replay
def issue_refund(booking: str) -> str:
    """Pay a booking back."""
    return railway.pay_back(booking)


TOOLS = [find_trains, get_booking, check_fare_rules, issue_refund]


class State(MessagesState):
    passages: list[str]


def retrieve(state: State) -> dict:
    return {"passages": search_handbook(state["messages"][-1].content)}


def think(state: State) -> dict:
    prompt = SystemMessage("\n".join([PROMPT, *state["passages"]]))
    return {"messages": [model.bind_tools(TOOLS).invoke([prompt, *state["messages"]])]}


graph = StateGraph(State).add_sequence([retrieve, think]).add_node("tools", ToolNode(TOOLS))
graph.add_edge(START, "retrieve")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")
desk = graph.compile()


@tracepin.agent
def answer(question: str) -> str:
    return desk.invoke({"messages": [("user", question)]})["messages"][-1].content
