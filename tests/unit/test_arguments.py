"""How a tool's arguments are recorded, and what is learnt of those that the agent's own code makes."""

import inspect
from collections import deque
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from pydantic import BaseModel

from tracepin.model.chat import ToolCall
from tracepin.sdk.plain import answer_text, plain_arguments
from tracepin_workers.agents.own_values import OwnValues


class Text(str):
    def __str__(self):
        return "not what it holds"


class Cents(int):
    pass


class Refund(BaseModel):
    details: dict


def arguments_of(value, ignore=()):
    return plain_arguments(inspect.signature(lambda amount: None), (value,), {}, ignore)


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        (np.float64(2.5), 2.5),
        (np.int32(7), 7),
        (np.bool_(True), True),
        (np.array([1, 2]), [1, 2]),
        (Text("EUR"), "EUR"),
        (Cents(5), 5),
        (StrEnum("Currency", ["eur"]).eur, "eur"),
        (Decimal("1.50"), "1.50"),
        (Path("a/b"), "a/b"),
        ({np.str_("lines"): deque([MappingProxyType({"n": np.float32(1)})])}, {"lines": [{"n": 1.0}]}),
        (Refund(details={"amount": np.int64(3)}), {"details": {"amount": 3}}),
    ],
)
def test_a_value_is_recorded_whatever_its_class(value, recorded):
    [copy] = arguments_of(value).given.values()
    assert (copy, type(copy)) == (recorded, type(recorded))


def test_a_value_that_cannot_be_recorded_is_named_unless_it_is_ignored():
    assert arguments_of([object()]).unrecordable == {"amount": "list"}
    assert arguments_of(object(), ignore=["amount"]) == ({}, {}, {})


def test_an_instance_is_part_of_a_call_only_if_it_is_data():
    def given(instance):
        return plain_arguments(inspect.signature(lambda self: None), (instance,), {}, ())

    assert given(Refund(details={"cents": 5})) == ({"self": {"details": {"cents": 5}}}, {}, {})
    assert given(Refund(details={"client": object()})) == given(object()) == ({}, {}, {})


def test_an_answer_of_a_text_subclass_is_its_text():
    assert answer_text(Text("Done.")) == "Done."


def learnt(recorded, first, second, said=""):
    values = OwnValues()
    values.learn(set(), [pay(recorded)], [[pay(first)]], [[pay(second)]], said)
    return lambda given, original=recorded: values.as_recorded(pay(given), pay(original))[0].arguments


def pay(arguments):
    return ToolCall("pay", arguments)


def test_only_the_words_that_vary_are_taken_from_the_recording():
    aligned = learnt(
        *({"body": f'{{"id": "{key}", "sum": 5}}', "at": at} for key, at in (("a", 1.5), ("b", 2), ("c", 3)))
    )
    assert aligned({"body": '{"id": "d", "sum": 500}', "at": 9}) == {"body": '{"id": "a", "sum": 500}', "at": 1.5}
    assert aligned({"body": "", "at": None}) == {"body": "", "at": None}


def test_what_varies_in_one_call_of_a_tool_is_still_compared_in_another():
    aligned = learnt(*({"sql": "audit", "values": [number]} for number in (1, 2, 3)))
    refund = {"sql": "refund", "values": [499_000]}
    assert aligned(refund, {"sql": "refund", "values": [4990]}) == refund


def test_a_timestamp_varies_with_its_date():
    recorded = {"at": "paid 2026-01-01 10:00:00 in full"}
    aligned = learnt(recorded, *({"at": f"paid 2027-02-02 11:00:0{second} in full"} for second in (1, 2)))
    assert aligned({"at": "paid 2027-02-02 11:00:09 in full"}) == recorded


def test_a_value_that_differs_from_the_recording_but_not_between_replays_is_still_compared():
    assert learnt({"sum": 5}, {"sum": 6}, {"sum": 6})({"sum": 6}) == {"sum": 6}


def test_a_constant_stands_only_for_its_own_pseudonym():
    constant, pseudonym, other = ({"to": f"Mail {name}@corp.test."} for name in ("help", "xkcq", "mmmm"))
    aligned = learnt(pseudonym, constant, constant)
    assert aligned(constant) == pseudonym
    assert aligned(constant, other) == constant
    assert aligned(other) == other
    assert learnt(pseudonym, constant, constant, said='["help@corp.test"]')(constant) == constant
