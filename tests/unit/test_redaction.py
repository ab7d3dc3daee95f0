import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracepin.redaction.pseudonyms import digits_of, passes_luhn
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import read_trace
from tracepin.traces.redaction import Redactor

REDACTOR = Redactor(b"one secret")
KEY_BODY = "Ab3dEf6hIj9lMn2pQr5tUv8x"


def shape(text):
    return re.sub("[A-Z]", "A", re.sub("[a-z]", "a", re.sub(r"\d", "0", text)))


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("Write to {}.", "first.last+tag@mail.example.co.uk"),
        ("我的邮箱是{}，谢谢", "someone@example.com"),
        ("To:\\n{}", "someone@example.com"),
        ("Call {} today", "(415) 555-0132"),
        ("Call {}.", "+44 20 7946 0958"),
        ("or {}", "415.555.0132"),
        ("on {}", "020 7946 0958"),
        ("My phone number is {}", "4155550132"),
        ("手机号{}。", "13800138000"),
        ("Card {}, expiring soon", "4242 4242 4242 4242"),
        ("pay with {}", "378282246310005"),
        ("use {}", f"sk-proj-{KEY_BODY}"),
        ("use {}", f"ghp_{KEY_BODY}"),
        ("id {}", "AKIA" + "ABCDEFGH23456789"),
        ("Authorization: Bearer {}", KEY_BODY),
        ("jwt {}", f"eyJ{KEY_BODY}.eyJ{KEY_BODY}.{KEY_BODY}"),
        ("postgres://app:{}@localhost/db", "hunter2hunter2"),
        ("Please charge my order: {}", "4242 4242 4242 4242"),
        ("Card for the booking is {}", "4242424242424242"),
        ("On the booking: {}", "+1 415 555 0134"),
        ("Tel.{}", "415-555-0134"),
        ("/find?email={}", "someone%40example.com"),
        ("password: {}", "SuperSecretWord"),
        ('{"bot_token": "{}"}', KEY_BODY),
        ('{"signature": "Yours, {}"}', "someone@example.com"),
        ('{"card": {"number": {}}}', "4242424242424242"),
        ('{"password": {}}', "12345678"),
        ("my password is {}.", "hunter2!x"),
        ("-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----", f"\n{KEY_BODY}\n{KEY_BODY}\n"),
    ],
)
def test_a_private_value_gets_a_pseudonym_of_its_shape_and_the_rest_stays(text, private):
    before, after = text.split("{}")
    redacted = REDACTOR.value(whole := before + private + after)
    pseudonym = redacted.removeprefix(before).removesuffix(after)
    assert redacted == before + pseudonym + after
    assert shape(pseudonym) == shape(private)
    assert pseudonym not in (private, Redactor(b"another").value(whole)[len(before) :][: len(private)])


@pytest.mark.parametrize(
    "text",
    [
        "Order A123456, code #482913, SKU-48291",
        "order 112-4567890-1234567",
        "order number 4242424242424242",
        "tracking 9400111899223197428490",
        "1234567890123456 and 4155550132",
        "2026-12-01 09:30:00 and 01.12.2026, at 1767225600",
        "550e8400-e29b-41d4-a716-446655440000",
        "It costs 1 234 567.89, or 3.14159265358979",
        "10.20.30.40 runs v2.13.4; see logo@2x.png",
        '{"prior_authorization": "required", "password": "required", "cookie": "chocolate", "token": "ETH"}',
        '{"order_ids": ["555-123-4567"], "transaction": "4242424242424242", "amount": 4155550132}',
        "credit_card_7815826 and UK12345678901234567890",
        "The task-management-dashboard-settings page; the key is missing; max_tokens: 100000",
        '{"order_id": "415-555-0132", "next_page_token": "abcdef"}',
    ],
)
def test_ids_numbers_and_prose_are_left_alone(text):
    assert REDACTOR.value(text) == text


def test_a_card_stays_valid_and_keeps_its_last_four_digits():
    pseudonym = REDACTOR.value("4242-4242-4242-4242")
    assert passes_luhn(digits_of(pseudonym))
    assert pseudonym.endswith("-4242")


def conversation():
    arguments = {"email": "Someone@Example.com", "to": "4155550132", "password": "opensesame", "phone": 4155550199}
    call = {"id": "call_1", "function": {"name": "find", "arguments": json.dumps(arguments)}}
    messages = [
        {"role": "user", "content": "I am someone@example.com, on +1 415-555-0132. Try opensesame."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": json.dumps({"note": "Mail:\nsomeone@example.com"})},
        {"role": "assistant", "content": "Found someone@example.com."},
    ]
    tools = [{"name": "find", "description": "Ask help@example.com."}]
    return {"id": "someone@example.com-1", "messages": messages, "tools": tools, "user": "someone@example.com"}


def test_one_value_has_one_pseudonym_throughout_a_trace_however_it_is_written():
    REDACTOR.trace(trace := read_trace(conversation()))
    question, call, result = trace.calls[1].request["messages"]
    arguments, email = json.loads(call["tool_calls"][0]["function"]["arguments"]), trace.metadata["user"]
    assert arguments["email"].lower() == email != "someone@example.com"
    assert all(email in text for text in (question["content"], json.loads(result["content"])["note"], trace.id))
    assert digits_of(question["content"]).endswith(arguments["to"])
    assert arguments["password"] in question["content"]
    assert not re.search("example.com|5550132|5550199|opensesame", repr(trace), re.IGNORECASE)
    mark_gaps(trace)
    assert not trace.gaps


def test_a_redacted_trace_is_not_redacted_again_unless_the_rules_have_changed():
    REDACTOR.trace(trace := read_trace(conversation()))
    once = copy.deepcopy(trace)
    Redactor(b"another").trace(trace)
    assert trace == once
    Redactor(b"one secret", patterns=["Found"]).trace(trace)
    assert "Found" not in trace.calls[1].response["content"]


def test_users_add_patterns_and_a_detector_and_keep_public_values():
    def names(text):
        return re.findall(r"(?<=Dear )\w+", text)

    redactor = Redactor(b"s", patterns=[r"patient (\d+)"], keep=["Help@example.com"], detector=names)
    letter, mention = redactor.value(["Dear Zyx, patient 7712: ask help@example.com.", "Zyx wrote."])
    name, number = re.fullmatch(r"Dear (\w{3}), patient (\d{4}): ask help@example.com.", letter).groups()
    assert (name != "Zyx", number != "7712", mention) == (True, True, f"{name} wrote.")


PIECES = st.sampled_from([*'@.+-() \n\\"{}[]:0149', "a", "İ", "token=", "phone ", "sk-", "\ud83d", "415 555 0132"])


@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_text_is_redacted_the_same_each_time_and_json_stays_json(text):
    assert REDACTOR.value(text) == Redactor(b"one secret").value(text)
    assert list(json.loads(REDACTOR.value(json.dumps({"said": text})))) == ["said"]
