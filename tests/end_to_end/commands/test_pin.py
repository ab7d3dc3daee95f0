import pytest

from tests.support.chats import calls, chat, user


def test_pin_shows_each_stratum_with_its_share_of_the_suite_and_of_traffic(project):
    records = [chat(id=f"t{n}", metadata={"topic": "faq" if n % 10 else "[red]退款"}) for n in range(100)]
    project.pin([*records, chat(user(), calls("undefined"))])

    lines = project.tracepin("pin", "desk", "--size", "40", "--by", "topic").output.splitlines()

    assert [" ".join(line.split()) for line in lines] == [
        "Pinned desk@2: 40 of 100 turns, by topic.",
        "",
        "stratum cases of the suite turns of traffic",
        "faq 30 75.0% 90 90.0%",
        "[red]退款 10 25.0% 10 10.0%",
        "",
        "Left out 1 turn with gaps; `tracepin traces audit` says what they lack.",
    ]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "give either --size N or --all"),
        (["--all", "--size", "5"], "give either --size N or --all"),
        (["--all", "--by", "topik"], "give --by one of: topic, "),
    ],
)
def test_wrong_options_are_wrong_usage(project, options, said):
    project.pin([chat(metadata={"topic": "faq"})])
    assert said in project.tracepin("pin", "desk", *options, expect=2).output
