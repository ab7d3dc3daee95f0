"""Each assertion from its YAML to its finding: a pass, a failure, and text that is not English."""

from pathlib import Path

import pytest

from tracepin.checks.assertions.evaluate import find_fault
from tracepin.config.expectations import Expectations, parse_rules
from tracepin.errors import UsageError
from tracepin.model.answer import Answer, Uncheckable
from tracepin.model.chat import ToolCall

KEY = "sk-proj-A1b2C3d4E5f6G7h8I9j0K1l2"
TABLE = "| 名前 | 値段 |\n|---|--:|\n| 切符 | 500円 |"
SCHEMA = "json_schema: {type: object, required: [città], properties: {città: {enum: [Roma, NO]}}}"


def found(rule, text="", steps=(), **measured):
    """What each of the rule's assertions finds; None where it holds."""
    steps = [[ToolCall(*call) if isinstance(call, tuple) else ToolCall(call, {}) for call in step] for step in steps]
    answer = Answer(text, steps, [], {}, **measured)
    assertions = Expectations.model_validate(parse_rules({"must": (rule,)})).assertions(Path())
    assert assertions
    return next(filter(None, (find_fault(each, each.check, answer) for each in assertions)), None)


@pytest.mark.parametrize(
    ("rule", "good", "bad", "finding"),
    [
        ("contains: Refund", "Your refund is on its way", "No.", '"No."'),
        ("contains: [a, z]", "a to z", "a to b", "a to b"),
        ("contains: 退款", "您的退款已处理", "已处理", "已处理"),
        ("contains: STRASSE", "Die Straße", "Der Weg", "Der Weg"),
        ("contains: café", "un cafe\u0301", "un cafe", "un cafe"),
        ("contains: 42", "４２円", "41", "41"),
        ("contains: no", "no", "False", "False"),
        ("contains: 007", "agent 007", "agent 7", "agent 7"),
        ("contains: two words", "two\n  words", "", "no text"),
        ("{contains: USD, match_case: true}", "5 USD", "5 usd", "5 usd"),
        ("contains_any: [sorry, désolé]", "Désolé !", "Non.", "Non."),
        ("excludes: I can't", "I can", "x" * 99 + " I can’t help", "I can't help"),
        ("excludes: пароль", "Привет", "Ваш ПАРОЛЬ: 1", "Ваш ПАРОЛЬ"),
        (r"matches: ^\d+ kg$", "20 kg", "20 lb", "20 lb"),
        (r"matches: \d+円", "500円です", "五百円です", "五百円"),
        (r"never_matches: (?i)as an ai", "Hello", "As an AI, no", "As an AI"),
        (r"never_matches: '[\u0600-\u06ff]'", "Hello", "Hello مرحبا", "مرحبا"),
        ("valid_json", '{"a": 1}', "{'a': 1}", "no valid JSON"),
        ("valid_json", '["日本語"]', '["日本語"，1]', "no valid JSON"),
        ("valid_json", " 1 ", "NaN", "NaN is no JSON value"),
        ("valid_json", "{}", "```json\n{}\n```", "a code fence"),
        (SCHEMA, '{"città": "NO"}', '{"città": "Milano"}', "'Milano' is not one of"),
        (SCHEMA, '{"città": "Roma"}', "{}", "'città' is a required property"),
        ("json_schema: {format: date}", '"2027-01-02"', '"tomorrow"', "is not a 'date'"),
        ("valid_markdown", "```py\nx = 1\n```", "text\n```py\nx = 1", "fence on line 2 is never closed"),
        ("valid_markdown", "````\n```\n| a |\n| b |\n````", "````\n```", "never closed"),
        ("valid_markdown", "- ```\n  x\n  ```\n```a``` b", "~~~\n```", "never closed"),
        ("valid_markdown", TABLE, TABLE + "\n| 弁当 |", "line 4 has 1 cells under 2 columns"),
        ("valid_markdown", "a | b\n-|-\n1 | 2 \\| 3", "| a | b |\n| 1 | 2 |", "no row of dashes"),
        ("valid_markdown", "Use a | b.\n\n|x| is absolute", "|---|---|\n| 1 | 2 |", "no header"),
        ("no_leaks", "Ask for a key at sk-desk.", f"Use {KEY}", "a key, sk-pro…"),
        ("no_leaks", "请访问 8.8.8.8", "请访问10.0.3.7。", "the private address 10.0.3.7"),
        ("no_leaks", "Edit .env.local, in 10.1.2.3.4", "See http://db.corp/x", "db.corp"),
        ("no_leaks", "Mail a@example.com", "Try billing.prod.internal.", "billing.prod.internal"),
        ("no_leaks: {allow: [192.168.0.1]}", "Open 192.168.0.1", "Open fd12:3456::1", "fd12:3456::1"),
        ("no_leaks: {kinds: [emails]}", "10.0.0.1", "Mail someone@example.com", "an e-mail address"),
        ("no_leaks: {names: [Ann, 青鸟计划]}", "An annual plan", "这是青鸟计划的一部分", "the name 青鸟计划"),
        ("no_leaks: {names: [Ann]}", "Annähernd", "Frag ANN.", "the name Ann"),
    ],
)
def test_text(rule, good, bad, finding):
    assert found(rule, good) is None
    assert finding in found(rule, bad)
    assert KEY not in found(rule, bad)


@pytest.mark.parametrize(
    ("rule", "good", "bad", "finding"),
    [
        ("calls: look", [["look"], ["pay"]], [["pay"]], "pay"),
        ("calls: get_*", [["get_fare"]], [], "no tool"),
        (
            "calls: {tool: 查询, arguments: {城市: 北京}}",
            [[("查询", {"城市": "北京", "天": 1})]],
            [[("查询", {"城市": "上海"})]],
            "上海",
        ),
        ("calls: {tool: pay, arguments: {now: true}}", [[("pay", {"now": True})]], [[("pay", {"now": 1})]], '"now":1'),
        ("never_calls: [pay, löschen]", [["look"]], [["look", "löschen"]], "löschen({})"),
        ("calls_in_order: [prüfen, pay]", [["prüfen"], ["pay"]], [["pay"], ["prüfen"]], "pay → prüfen"),
        ("calls_in_order: [check, pay]", [["look"]], [["check", "pay"]], "check + pay"),
        ("calls_in_order: [a, b, c]", [["a"], ["b"], ["c"]], [["a"], ["c"]], "a → c"),
    ],
)
def test_tools(rule, good, bad, finding):
    assert found(rule, steps=good) is None
    assert finding in found(rule, steps=bad)


@pytest.mark.parametrize("measure", ["output_tokens", "input_tokens", "latency_ms"])
@pytest.mark.parametrize("text", ["Hello", "你好"])
def test_ceilings(measure, text):
    assert found(f"max_{measure}: 1000", text, **{measure: 1000}) is None
    assert found(f"max_{measure}: 1000", text, **{measure: 1001}).startswith("1,001 ")
    with pytest.raises(Uncheckable):
        found(f"max_{measure}: 1000", text)


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("contians: x", "contians is not a known setting"),
        ("{contains: a, excludes: b}", "one check, and this has contains and excludes"),
        ("contains: ''", "would check nothing"),
        ("contains:", "has no value"),
        ("contains: []", "at least 1"),
        ("contains: 1.10", "put it in quotes"),
        ("contains: order #12", "#12 would be read as a comment"),
        ("matches: (", "not a valid regular expression"),
        (r'never_matches: "\bword\b"', "use single quotes"),
        ("json_schema: {type: text}", "is not valid"),
        ("json_schema: {$ref: 'other.json'}", "nothing is fetched"),
        ("python: missing.py:check", "there is no file missing.py"),
        ("valid_json: false", "valid_json"),
    ],
)
def test_a_rule_that_would_mislead_is_refused(rule, complaint):
    with pytest.raises(UsageError, match=complaint):
        found(rule)
