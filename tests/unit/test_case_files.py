"""Reading written cases from YAML and CSV."""

import pytest

from tracepin.config.written_cases import WrittenFile
from tracepin.errors import UsageError

SHEET = "name,input,Tone,tags,smoke,must contain,must contain,should max output tokens\n"
ROW = '挨拶,"Hello, ""you""\nthere",warm,"a, b",yes,Grüße,007,1200\n'


@pytest.fixture
def read(tmp_path):
    def cases(content, name="x.cases.yaml", prompt="Be {tone}."):
        (tmp_path / "p.txt").write_text(prompt)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(WrittenFile.read(tmp_path / name, prompt if name.endswith("csv") else None).members())

    return cases


def test_a_case_is_its_prompt_filled_in_then_its_history_and_input(read):
    [(stratum, case)] = read(
        "prompt: p.txt\nvariables: {tone: cold}\ncases:\n- name: 12\n  variables: {tone: no}\n  input: '{tone}'\n"
        "  history: [{role: user, content: Hi}, {role: assistant, content: Hej}]\n  stubs: {find: {zip: 01234}}\n"
    )
    assert [message["content"] for message in case.request["messages"]] == ["Be no.", "Hi", "Hej", "{tone}"]
    assert (stratum, case.name, case.written.stubs[0].result) == ("written", "12", {"zip": "01234"})


@pytest.mark.parametrize("given", ["variables: {input: 你好}", "input: 你好"])
def test_a_prompt_with_nothing_after_it_is_the_question(read, given):
    [(_, case)] = read(f"prompt: p.txt\ncases: [{{name: a, {given}}}]", prompt="Translate: {{ input }}")
    assert case.request["messages"] == [{"role": "user", "content": "Translate: 你好"}]


@pytest.mark.parametrize(
    "saved",
    [
        (SHEET + ROW).encode("utf-8-sig"),
        (SHEET + ROW).encode("utf-16"),
        (SHEET + ROW).replace("\n", "\r\n"),
        "Our cases\n\n" + SHEET + ",,,\n" + ROW + "\n",
        SHEET.replace(",", ";").upper() + '挨拶;"Hello, ""you""\nthere";warm;a, b;X;Grüße;007;1.200\n',
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(read, saved):
    [(stratum, case)] = clean = read(SHEET + ROW, "x.csv")
    assert (stratum, case.name, case.tags) == ("a", "挨拶", ["a", "b", "smoke"])
    assert [message["content"] for message in case.request["messages"]] == ["Be warm.", 'Hello, "you"\nthere']
    rules = ['must contain "Grüße"', 'must contain "007"', "should take at most 1,200 output tokens"]
    assert [each.rule for each in case.assertions] == rules
    assert read(saved, "x.csv") == clean


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("input,tone,must contian\na,b,c", "line 1: the column 'must contian' is not a placeholder"),
        ("input,tone,expected\na,b,c", "the column 'expected'"),
        ("input,tone,input\na,b,c", "two columns are headed 'input'"),
        ("input,tone,\na,b,c", "line 2: 'c' is in a column with no heading"),
        ("input,tone\na,b,c", "line 2: the row has 3 cells"),
        ('input,tone\na,b\n"c,d', "line 3: the row is not valid CSV"),
        ("input,tone,smoke\na,b,perhaps", "is not yes or no"),
        ("input,tone\nGrüße,b".encode("cp1252"), "not UTF-8"),
        ("input,tone\n", "no case under its header"),
        ("input,tone\na,", "the prompt's placeholder tone has no value"),
        ("a,b\n1,2", "there is no header row"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(read, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(content, "x.csv")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("model: m", "it has no cases"),
        ("cases: [{name: a, input: b}, {name: a, input: c}]", "2 cases are named 'a'"),
        ("cases: [{name: a, input: b, must: [contains]}]", "case a: must.0: an assertion is a check and its value"),
        ("cases: [{input: b}]", "case 1: name: Field required"),
        ("cases: [{name: a}]", "it has no user message"),
        ("cases:\n- name: a\n  must: [no_leaks]\n  must: [valid_json]", "line 4: must is already set on line 3"),
        ("prompt: p.txt\nvariables: {tone: a}\ncases: [{name: a, variables: {tonee: b}}]", "did you mean tone"),
        ("a: &a [*a, *a]", "expand to over"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(read, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(content)
