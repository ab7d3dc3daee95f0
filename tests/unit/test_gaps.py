import pytest

from tracepin.model.gaps import GapKind
from tracepin.traces.remedies import remedy


@pytest.mark.parametrize("kind", GapKind)
def test_a_stored_gap_gives_back_its_kind(kind):
    assert GapKind.of(kind.sentence("find")) is kind


@pytest.mark.parametrize("tool", ["find_provider", "get_attachment", "missing_items"])
@pytest.mark.parametrize("source", [None, "openinference"])
def test_a_remedy_does_not_depend_on_the_name_of_the_tool(tool, source):
    gap = GapKind.UNDEFINED_TOOL
    assert remedy(gap.sentence(tool), source) == remedy(gap.sentence("find"), source)
