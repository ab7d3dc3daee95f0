import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracepin.errors import UsageError
from tracepin.model.templates import Template, check, style_of


def refill(old, new, prompt, *earlier, **values):
    return Template(new, [old, new, *earlier], values, style_of([old, new])).refill(prompt)


@pytest.mark.parametrize("spell", ["{%s}", "{{ %s }}", "{{%s | upper}}", "${%s}", "%%(%s)s"])
def test_values_move_from_the_old_template_to_the_new(spell):
    old, new = f"Today is {spell % 'day'}. Help {spell % 'user'}.\n", f"为{spell % 'user'}服务，{spell % 'day'}。"
    assert refill(old, new, "Today is 3 May. Help {a} \\1\nb.") == "为{a} \\1\nb服务，3 May。"


@pytest.mark.parametrize("braces", ['{"ok": true}', '{{"ok": true}}'])
def test_json_in_a_template_is_text(braces):
    assert refill(f"Say {braces} to {{user}}", f"{braces}, {{user}}", 'Say {"ok": true} to A') == '{"ok": true}, A'


def test_an_earlier_version_serves_and_the_most_specific_one_wins():
    assert refill("v2 {x}", "v3 {x}", "v1: A", "v1: {x}") == "v3 A"
    assert refill("Use {x}", "Use {x} Be brief.", "Use A Be brief.") == "Use A Be brief."


def test_a_prompt_that_reads_two_ways_is_refilled_only_where_that_makes_no_difference():
    assert refill("To {a}, {b}.", "To {b}; {a}.", "To 1, 2, 3.") is None
    assert refill("To {a}, {b}.", "For {a}, {b}!", "To 1, 2, 3.") == "For 1, 2, 3!"


def test_a_repeated_name_has_one_value_and_a_new_name_needs_one():
    assert refill("{a} is {a}.", "{a}!!!!!!!", "1 is 2.") is None
    assert refill("Hi {a}.", "Hello {a} {b}", "Hi 1.") is None
    assert refill("Hi {a}.", "Hello {a} {b}", "Hi 1.", b="2") == "Hello 1 2"


@pytest.mark.parametrize("template", ["{% if vip %}Hi", "{% include 'a' %}", "{{#items}}x{{/items}}", " {all} "])
def test_a_template_whose_values_cannot_be_recovered_is_refused(template):
    with pytest.raises(UsageError):
        check(template)


@given(st.text("ab,<> \n"), st.text("ab,<> \n"))
def test_refilling_the_same_template_gives_the_same_prompt(first, second):
    assert refill("<{x}>, <{y}>", "<{x}>, <{y}>", prompt := f"<{first}>, <{second}>") == prompt


def test_the_style_is_not_mistaken_for_an_amount_or_a_literal():
    assert refill("Hi {n}, up to 5.", "Hi {n}, up to ${limit}.", "Hi A, up to 5.", limit="9") == "Hi A, up to $9."
    assert refill("Hi {{ n }}.", "Hi {{ n }}, say {answer}.", "Hi A.") == "Hi A, say {answer}."
    assert refill("On {user[plan]}.", "Plan: {user[plan]}", "On pro.") == "Plan: pro"


def test_a_changed_filter_needs_a_value_of_its_own():
    assert refill("Docs: {{ docs }}", "Sources: {{ docs | truncate(5) }}", "Docs: a long text") is None


LOOP = "Orders of {{ user.name }}:\n{% for order in orders %}\n- {{ order }}\n{% endfor %}\n{% if vip %}VIP{% endif %}"
VARIABLES = {"user": {"name": "Ann"}, "orders": ["a1", "b2"]}
TRIMMED = "Orders of Ann:\n- a1\n- b2"


def rendered(new, prompt=TRIMMED, variables=VARIABLES, **values):
    return Template(new, [LOOP, new], values, "double").refill(prompt, variables)


def test_jinja_is_rendered_with_the_whitespace_settings_that_the_recording_shows():
    new = LOOP.replace("- ", "* ")
    assert rendered(new) == "Orders of Ann:\n* a1\n* b2"
    assert rendered(new, "Orders of Ann:\n\n- a1\n\n- b2") == "Orders of Ann:\n\n* a1\n\n* b2"
    assert rendered("Hi {{ user.name | upper }}.") == "Hi ANN."


def test_jinja_is_never_filled_in_from_variables_that_do_not_give_the_recorded_prompt():
    assert rendered(LOOP + "!", variables={}) is None
    assert rendered(LOOP + "!", variables=VARIABLES | {"orders": ["a1"]}) is None


@pytest.mark.parametrize(
    "more", ["{{ user.age }}", "{% if gold %}!{% endif %}", "{{ user.__class__.__mro__ }}", "{{ orders.pop() }}"]
)
def test_jinja_that_needs_what_was_not_recorded_or_is_unsafe_does_not_fit(more):
    assert rendered(LOOP + more) is None


def test_a_new_jinja_variable_can_be_given():
    assert rendered(LOOP + "{% if gold %}!{% endif %}", gold="yes") == TRIMMED + "\n!"
