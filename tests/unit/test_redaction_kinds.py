"""IBANs, national ids, addresses, escapes and short secrets, and what an earlier version redacted."""

import copy
import html
import ipaddress
import json
import re
import sys
from urllib.parse import quote, quote_plus, unquote, unquote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracepin.errors import UsageError
from tracepin.redaction.detect import find
from tracepin.redaction.names import detector_with, names_detector
from tracepin.traces.formats import read_trace
from tracepin.traces.redaction import KnownValues, Redactor

REDACTOR = Redactor(b"one secret")
IBAN, CHINESE_ID, SIGNATURE = "DE89370400440532013000", "11010519491231002X", "9f86d081884c7d659a2feaa0c55ad015"


def shape(text):
    return re.sub(r"\w", "x", text)


@pytest.mark.parametrize(
    ("text", "private", "kind"),
    [
        ("Pay {} today", IBAN, "iban"),
        ("To {} EUR 20", "BE68 5390 0754 7034", "iban"),
        ("sent:\\n{}.", "GB29 NWBK 6016 1331 9268 19", "iban"),
        ("my iban is {}", "gb29nwbk60161331926819", "iban"),
        ("IBAN: {}", "UK12345678901234567890", "iban"),
        ("It is {}.", "078-05-1120", "ssn"),
        ("SSN {}", "078051120", "ssn"),
        ("social security number: {}", "078 05 1120", "ssn"),
        ("我的号码{}，请查", CHINESE_ID, "chinese_id"),
        ("身份证：{}", "110105199003071234", "chinese_id"),
        ("login from {}.", "81.2.69.142", "ip"),
        ("http://{}:8080/", "81.2.69.142", "ip"),
        ("from [{}]:443", "2a02:6b8:b010::1f", "ip"),
        ("请打{}联系我", "13800138000", "phone"),
        ("{}是我的", "8613800138000", "phone"),
        ("请打{}", "（010）62345678", "phone"),
        ("请打{}吧", "１３８００１３８０００", "phone"),
        ("/call?to={}&x=1", "%2B14155550132", "phone"),
        ("/call?to={}", "415+555+0132", "phone"),
        ("?q=call%20{}", "%28415%29%20555-0132", "phone"),
        ("?q=%E8%AF%B7%E6%89%93{}", "13800138000", "phone"),
        ("?q=hello%20{}", "first%2Btag%40example.com", "email"),
        ("?next=%3Fto%3D{}", "someone%2540example.com", "email"),
        ("<p>{}</p>", "someone&#64;example&#46;com", "email"),
        ("<p>{}</p>", "someone&commat;example.com", "email"),
        ("https://files.example/a?X-Amz-Expires=60&X-Amz-Signature={}&b=1", SIGNATURE, "signature"),
        ("See https://files.example/a?sv=2&amp;sig={}.", "Ab3dEf6h%2BIj9lMn2pQr5t%3D", "signature"),
        ("The CVV is {}.", "737", "code"),
    ],
)
def test_a_pseudonym_has_the_shape_and_the_kind_of_its_original(text, private, kind):
    before, after = text.split("{}")
    redacted = REDACTOR.value(before + private + after)
    pseudonym = redacted[len(before) : len(before) + len(private)]
    assert redacted == before + pseudonym + after
    assert (shape(pseudonym), pseudonym != private) == (shape(private), True)
    assert (len(before), len(before + private), kind) in find(redacted)


@pytest.mark.parametrize(
    "text",
    [
        "The balance moved by +1234567.89, or +1 234 567.89, at +37.774929",
        "next_page_token=Cg0Ab3dEf6hIj9l&pageToken=Cg0Ab3dEf6hIj9l; the next page token is Cg0Ab3dEf6hIj9l",
        '{"next_page_token": "Cg0Ab3dEf6hIj9l", "NextContinuationToken": "Cg0Ab3dEf6hIj9l"}',
        "git clone git@github.com:org/repo.git, ssh -T git@github.com, or ssh://git@code.example.com/repo",
        "version 12.4.1.30, v12.4.1.30, Chrome/120.1.2.3, lib==4.10.0.84, 1.2.3.4 and 1.3.6.1.4.1.311",
        '{"app_version": "12.4.1.30"}',
        "127.0.0.1, ::1, 192.168.1.20, 203.0.113.7, 2001:db8::1, 255.255.255.0 and 224.0.0.251",
        "2026-12-01T09:30:00.123456, 2026:12:01 09:30:00, 1767225600000 and 20261201093000123456",
        "订单号是13800138000，金额 13800138000 元，时间1767225600000",
        "order 123-45-6789, 000-12-3456 and 078051120",
        "DE00370400440532013000 and 110105199003071234",
        "A valid signature=required; ?sig=short; a CVV has 3 digits; 50%25 off &#64; noon",
    ],
)
def test_what_is_not_personal_is_left_alone(text):
    assert REDACTOR.value(text) == text


@given(st.binary(max_size=8))
def test_check_digits_stay_valid_under_any_secret(secret):
    iban, chinese_id, ssn, address = Redactor(secret).value([IBAN, CHINESE_ID, "078-05-1120", "81.2.69.142"])
    assert int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97 == 1
    weights = (7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2)
    assert (sum(int(digit) * weight for digit, weight in zip(chinese_id, weights, strict=False)) + 10) % 11 == 1
    assert chinese_id.endswith("X")
    assert ipaddress.ip_address(address).is_global
    assert [found.kind for text in (iban, chinese_id, ssn) for found in find(text)] == ["iban", "chinese_id", "ssn"]


def entities(text):
    return "".join(f"&#{ord(character)};" for character in text)


@pytest.mark.parametrize("value", ["zoë+tag@example.com", "+1 (415) 555-0132", "2a02:6b8:b010::1f"])
@pytest.mark.parametrize(
    ("encode", "decode"), [(quote, unquote), (quote_plus, unquote_plus), (entities, html.unescape)]
)
def test_an_encoded_value_decodes_to_the_pseudonym_of_the_plain_one(value, encode, decode):
    assert decode(REDACTOR.value(encode(value))) == REDACTOR.value(value) != value


def test_a_value_that_is_named_once_is_replaced_in_its_other_forms():
    key = "sk-proj-Ab3dEf6hIj9lMn2pQr5tUv8x"
    named = {"ssn": "078-05-1120", "password": "p@ss/word", "api_key": key, "iban": "DE89 3704 0044 0532 0130 00"}
    named, said = REDACTOR.value([named, ["078051120", "?p=p%40ss%2Fword", key, IBAN]])
    password = f"?p={quote(named['password'], safe='')}"
    assert said == [named["ssn"].replace("-", ""), password, named["api_key"], named["iban"].replace(" ", "")]


def payment(*said, cvv="737", opening="Pay my bill."):
    messages = [{"role": "user", "content": opening}]
    messages += [{"role": "user", "content": text} for text in said]
    call = {"id": "c", "function": {"name": "pay", "arguments": json.dumps({"cvv": cvv} if cvv else {})}}
    return read_trace({"messages": [*messages, {"role": "assistant", "tool_calls": [call]}]})


def said_in(trace):
    return [message["content"] for message in trace.calls[0].request["messages"][1:]]


def test_a_short_secret_is_replaced_where_it_is_repeated_and_not_in_amounts_or_ids():
    repeats = ["{}", "It's {}.", "The three digits on the back are {}", "Use 12/27 {} please", '{{"card_code": "{}"}}']
    others = [
        "Your card was charged $737, or 737.00, or 737 EUR, for order 737 and A-737.",
        "We fly a Boeing 737 on that route, and have done so for years.",
        '{"amount": 737, "card_balance": 737, "id": "737", "status_code": 737}',
    ]
    REDACTOR.trace(trace := payment(*(text.format("737") for text in repeats), *others))
    pseudonym = json.loads(trace.calls[0].response["tool_calls"][0]["function"]["arguments"])["cvv"]
    assert pseudonym != "737"
    assert said_in(trace) == [*(text.format(pseudonym) for text in repeats), *others]


def test_a_short_secret_reaches_the_earlier_calls_of_its_conversation_and_no_other():
    earlier, later, other = payment("737", cvv=None), payment("737"), payment("737", cvv=None, opening="How much?")
    learnt = KnownValues()
    for trace in (earlier, later, other):
        learnt.update(REDACTOR.trace(trace))
    for trace in (earlier, later, other):
        REDACTOR.spread(trace, learnt)
    assert said_in(earlier) == said_in(later) != said_in(other) == ["737"]


RELEASED_MARK = "0516506e/jubnnnxvub"
RELEASED = {
    "someone@example.com": "yoqxmbm@mwlkjhl.com",
    "?to=someone%40example.com": "?to=yoqxmbm%40mwlkjhl.com",
    "+44 20 7946 0958": "+44 26 6360 3661",
    "手机号13800138000": "手机号13928774402",
    "4242 4242 4242 4242": "4228 9179 2125 4242",
    "440105199003070101": "442533081083810101",
    "sk-proj-Ab3dEf6hIj9lMn2pQr5tUv8x": "sk-proj-Hq1uQm5lMk3kGd8kEu5cKp8q",
    '{"cvv": "737", "password": "opensesame"}': '{"cvv": "855", "password": "zdossibyrq"}',
}


@pytest.mark.parametrize(("text", "released"), RELEASED.items())
def test_the_pseudonyms_of_the_first_release_stay(text, released):
    assert REDACTOR.value(text) == released


def test_an_export_of_the_first_release_gets_only_the_kinds_added_since_and_only_once():
    trace = payment(*RELEASED.values(), IBAN, cvv=None)
    trace.redacted = RELEASED_MARK
    REDACTOR.trace(trace)
    assert said_in(trace) == [*RELEASED.values(), REDACTOR.value(IBAN)]
    once = copy.deepcopy(trace)
    REDACTOR.trace(trace)
    assert trace == once


def test_new_rules_of_the_user_leave_the_pseudonyms_that_a_trace_has():
    REDACTOR.trace(trace := payment("someone@example.com", "MRN-123456"))
    address, _ = said_in(trace)
    Redactor(b"one secret", patterns=[r"MRN-\d+"]).trace(trace)
    assert said_in(trace)[0] == address
    assert "123456" not in said_in(trace)[1]


PIECES = [
    *"%&#;+=?@:. １２３＠²٣İß\ud83d",
    "%40",
    "%25",
    "%C3%A9",
    "%FF",
    "&#0;",
    "&#64;",
    "&amp;",
    "a.com",
    "iban ",
    "ssn ",
]


@given(st.lists(st.sampled_from([*PIECES, "DE89", "4155550132", "81.2.69.142", "2a02:6b8", "cvv 737"])).map("".join))
def test_no_mixture_of_escapes_and_digits_breaks_redaction(text):
    assert REDACTOR.value(text) == Redactor(b"one secret").value(text)


def test_names_and_addresses_are_found_by_field_by_form_and_by_the_model():
    detector = detector_with(lambda text: re.findall(r"(?<=Dear )\w+", text))
    user = {"first_name": "Zyx", "address1": "9 Long Acre", "city": "Austin"}
    letter = "Dear Qwv, Zyx lives at 9 Long Acre, and you at 1234 Elm Street, Austin, TX 78701. Come at 10 AM."
    user, letter = Redactor(b"s", detector=detector).value([user, letter])
    assert not re.search("Qwv|Zyx|Acre|Elm|78701", repr([user, letter]))
    assert f"{user['first_name']} lives at {user['address1']}, and you at" in letter
    assert re.search(r", Austin, TX \d{5}\. Come at 10 AM\.$", letter)


def test_a_tool_keeps_its_name_though_a_detector_takes_it_for_a_person():
    redactor = Redactor(b"s", detector=lambda text: re.findall(r"\b(?:pay|Zyx)\b", text))
    redactor.trace(trace := payment("Zyx wants the tool pay."))
    assert trace.calls[0].response["tool_calls"][0]["function"]["name"] == "pay"
    assert "Zyx" not in said_in(trace)[0]
    tools = [{"type": "function", "function": {"name": "pay", "parameters": {}}}]
    assert redactor.value(tools) == tools


def test_the_names_detector_says_which_extra_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.delitem(sys.modules, "tracepin.redaction.name_model", raising=False)
    names_detector.cache_clear()
    with pytest.raises(UsageError, match=r"needs huggingface_hub.*\[names\]"):
        names_detector()
