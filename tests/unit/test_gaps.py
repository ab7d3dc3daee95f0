import pytest

from tests.support.chats import calls, chat, result, says, trace_of, user
from tracepin import codec
from tracepin.model.gaps import GapKind, split_gap
from tracepin.traces.audit import remedy
from tracepin.traces.formats import exported
from tracepin.traces.released_gaps import RELEASED_SENTENCES, as_released, with_kind

SENTENCE = "the tool ship is called but not defined"


def export_with_a_gap():
    return codec.decode(exported.write(trace_of(chat(user(), calls("ship"), result("ship"), says()))))


@pytest.mark.parametrize("kind", GapKind)
def test_a_stored_gap_gives_back_its_kind(kind):
    assert split_gap(kind.gap("find")) == (kind, kind.value.format("find"))


@pytest.mark.parametrize(("kind", "template"), RELEASED_SENTENCES.items())
def test_a_released_sentence_gets_its_kind(kind, template):
    sentence = template.format("find")
    assert split_gap(with_kind(sentence)) == (kind, sentence)
    assert as_released(kind.gap("find")) == as_released(with_kind(sentence)) == sentence


@pytest.mark.parametrize("tool", ["find_provider", "get_attachment", "missing_items", "NO_HISTORY: "])
@pytest.mark.parametrize("source", [None, "openinference"])
def test_a_remedy_does_not_depend_on_the_name_of_the_tool(tool, source):
    kind, _ = split_gap(GapKind.UNDEFINED_TOOL.gap(tool))
    assert remedy(kind, source) == remedy(GapKind.UNDEFINED_TOOL, source)


def test_an_export_has_the_sentences_with_their_kinds_beside_them():
    record = export_with_a_gap()
    assert record["gaps"] == record["calls"][0]["gaps"] == [SENTENCE]
    assert record["calls"][0]["gap_kinds"] == ["UNDEFINED_TOOL"]


@pytest.mark.parametrize(
    ("sentence", "kinds", "kind"),
    [
        ("ship has no definition", ["UNDEFINED_TOOL"], GapKind.UNDEFINED_TOOL),
        (SENTENCE, [], GapKind.UNDEFINED_TOOL),
        ("the log was rotated: twice", [None], None),
        ("the moon is missing", ["OF_A_LATER_VERSION"], None),
    ],
)
def test_an_exported_gap_is_read_with_its_kind(sentence, kinds, kind):
    record = export_with_a_gap()
    record["calls"][0] |= {"gaps": [sentence], "gap_kinds": kinds}
    [gap] = exported.read(record).calls[0].gaps
    assert split_gap(gap) == (kind, sentence)
