"""The edits of a change, and the searches among them, on a simulated agent that needs no server."""

import random

import pytest

from tracepin.errors import UsageError
from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case, Reference
from tracepin.model.templates import Template
from tracepin_scheduler.blame.edits import paragraph_removals, split_change
from tracepin_scheduler.blame.evidence import UNEDITED, CutShort
from tracepin_scheduler.blame.mutation import Mutation
from tracepin_scheduler.blame.search import Search
from tracepin_scheduler.blame.text_edits import TextEdits

CASES = range(20)
BASELINE = Arm("old", "main", Change(), Change())


def agent(faults, seed=0, noise=0.15, budget=10_000):
    """Give a replayer. Each fault is the edits that it needs, the cases that it harms, and how often it does."""
    rng = random.Random(seed)

    def is_bad(variant, case):
        return rng.random() < max(
            [noise, *(rate for edits, cases, rate in faults if edits <= variant and case in cases)]
        )

    def replay(asked):
        nonlocal budget
        if (budget := budget - len(asked)) < 0:
            raise CutShort("the budget is spent", [{} for _ in asked], is_out_of_budget=True)
        jobs = [{each: is_bad(each, case) for each in (UNEDITED, *variants)} for case, variants in asked]
        return [{variant: bad - job[UNEDITED] for variant, bad in job.items()} for job in jobs]

    return replay


def searched(replay, **options):
    search = Search(12, CASES, replay, **options)
    search.run()
    return search


@pytest.mark.parametrize(
    "faults",
    [
        [({0}, CASES, 0.95)],
        [({11}, CASES, 0.6)],
        [({2, 9}, CASES, 0.95)],
        [({3}, CASES, 0.95), ({7}, CASES, 0.95)],
        [({8}, range(14), 0.95), ({1}, range(14, 20), 0.95)],
    ],
    ids=["one", "sometimes", "together", "each on the same cases", "each on its own cases"],
)
def test_the_search_names_the_causes_on_a_flaky_agent(faults):
    searches = [searched(agent(faults, seed)) for seed in range(10)]
    causes = {frozenset(edits) for edits, _, _ in faults}
    assert sum(set(each.causes) == causes and each.is_complete and each.recovered >= 18 for each in searches) >= 9


@pytest.mark.parametrize("faults", [[], [({1, 3, 5, 7, 9}, CASES, 0.95)]], ids=["no harm", "five together"])
def test_the_search_blames_and_clears_nothing_when_it_cannot_tell(faults):
    for search in (searched(agent(faults, seed)) for seed in range(5)):
        assert (search.causes, search.is_complete, search.has_seen_harm) == ([], False, bool(faults))


def test_an_edit_that_breaks_one_case_is_churn_unless_the_case_is_critical():
    faults = [({4}, range(19), 1), ({6}, [19], 1)]
    search = searched(agent(faults, noise=0))
    assert (search.causes, search.recovered) == ([{4}], 19)
    assert searched(agent(faults, noise=0), critical=[19]).causes == [{4}, {6}]


def test_an_edit_that_breaks_no_more_than_the_run_fixed_is_not_blamed():
    faults = [({4}, range(15), 1), ({6}, range(15, 20), 1)]
    assert searched(agent(faults, noise=0), churn=5).causes == [{4}]
    assert searched(agent(faults, noise=0), churn=4).causes == [{4}, {6}]


def test_cases_that_cannot_be_checked_have_not_recovered():
    replay = agent([({4}, CASES, 1)], noise=0)
    search = searched(lambda asked: [job if c < 10 else {} for (c, _), job in zip(asked, replay(asked), strict=True)])
    assert (search.causes, search.recovered, search.is_complete) == ([{4}], 10, False)


def test_one_case_is_enough_to_notice_a_paragraph_and_flaky_ones_are_not():
    mutation = Mutation(3, CASES, agent([({1}, [17], 1)], noise=0.05))
    mutation.run()
    assert [each.noticed_by for each in mutation.removals] == [None, 17, None]
    assert mutation.removals[0].cleared == set(CASES)


def test_a_budget_leaves_later_paragraphs_untried():
    mutation = Mutation(10, CASES, agent([], noise=0, budget=15))
    with pytest.raises(CutShort):
        mutation.run()
    assert [len(each.cleared) for each in mutation.removals] == [10] * 8 + [0] * 2


def test_a_prompt_is_split_into_rewordings_additions_removals_and_moves():
    old = "Be kind.\nKeep.\nHold.\nCheck the fare rules first.\nNever guess.\n\nSign off."
    new = "Keep.\nHold.\nBe brief, and never\nuse a list.\nCheck the fare rules last.\n\nSign off.\nBe kind."
    found = TextEdits("prompt", old, new)
    assert [(edit.removed, edit.added, edit.place) for edit in found.edits] == [
        ("Be kind.", "Be kind.", "line 8 of the prompt (moved)"),
        ("", "Be brief, and never\nuse a list.", "line 3 of the prompt"),
        ("Check the fare rules first.", "Check the fare rules last.", "line 5 of the prompt"),
        ("Never guess.", "", "line 5 of the old prompt"),
    ]
    assert [found.text_with(chosen) for chosen in ([], [2], range(4))] == [old, old.replace("first", "last"), new]


def test_one_long_line_is_split_by_sentences_and_a_templates_logic_not_at_all():
    assert [edit.added for edit in TextEdits.finest("prompt", "Help.", "Help. Be quick. Be kind.").edits] == [
        "Be quick.",
        "Be kind.",
    ]
    found = TextEdits("template", "Help.", "Help.\n{% if vip %}\nBow.\n{% endif %}")
    assert [edit.added for edit in found.edits] == ["{% if vip %}\n{% endif %}", "Bow."]


def tool(name, description="old"):
    return {"type": "function", "function": {"name": name, "description": description}}


def case(prompt="Help.", **request):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Hello"}]
    return Case("chat", {"model": "old", "messages": messages, **request}, Reference([], "Hi"))


def test_each_edit_can_be_made_alone_and_all_of_them_make_the_candidate():
    recorded = case(tools=[tool("a"), tool("b"), tool("c")], temperature=1, top_p=1)
    tools = [tool("a", "new"), tool("c"), tool("d")]
    candidate = Arm("new", "main", Change(), Change(None, "new", None, "Smile.", {"temperature": 0, "top_p": 1}, tools))
    edits = split_change(BASELINE, candidate, [recorded])
    places = ["the parameter temperature", "the model", "line 1 of the appended prompt"]
    assert [edit.place for edit in edits.all] == [*places, "the tool a", "the tool d", "the tool b"]
    assert edits.arm_with(frozenset(range(6))).render(recorded) == candidate.render(recorded)
    assert edits.arm_with(frozenset([5])).render(recorded)[1] == recorded.request | {"tools": [tool("a"), tool("c")]}


def test_part_of_a_templates_change_is_filled_in_from_the_recording():
    texts = ["Help {name}.", "Help {name}.\nGreet {name}.\nBe quick."]
    old, new = (Change(template=Template(text, texts)) for text in texts)
    recorded = case("Help Ada.")
    edits = split_change(Arm("old", "main", old, Change()), Arm("new", "main", old, new), [recorded])
    assert edits.arm_with(frozenset([0])).render(recorded)[1]["messages"][0]["content"] == "Help Ada.\nGreet Ada."


def test_prompts_that_differ_among_cases_are_never_quoted_or_mutated():
    cases = [case("Help Ada."), case("Help Bo.")]
    [edit] = split_change(BASELINE, Arm("new", "main", Change(), Change(system_prompt="Help.")), cases).all
    assert (edit.removed, edit.added) == ("", "Help.")
    with pytest.raises(UsageError, match="different system prompts"):
        paragraph_removals(BASELINE, cases)
