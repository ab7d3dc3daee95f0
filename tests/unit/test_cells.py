import pytest

from tracepin.model.chat import ShapeError
from tracepin.traces.formats.cells import time_in


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2026/03/04 09:30", "2026-03-04T09:30"),
        ("03.04.2026 09:30", "2026-04-03T09:30"),
        ("04/04/2026", "2026-04-04T00:00"),
        ("24/12/26", "2026-12-24T00:00"),
        ("12/24/2026 9:30 PM UTC", "2026-12-24T21:30"),
        ("3-Dec-26", "2026-12-03T00:00"),
        ("March 4, 2026", "2026-03-04T00:00"),
        ("Thu, 24 Dec 2026 09:30:00 GMT", "2026-12-24T09:30"),
        ("24 Dec 2026 09:30:00 +0200", "2026-12-24T07:30"),
    ],
)
def test_a_whole_date_is_read(cell, time):
    assert time_in(cell) == f"{time}:00+00:00"


@pytest.mark.parametrize("cell", ["03/04/2026", "3-4-26 09:30", "09:30 03/04/2026", "03 04 2026"])
def test_an_ambiguous_date_is_refused(cell):
    with pytest.raises(ShapeError, match="day first or month first"):
        time_in(cell)


@pytest.mark.parametrize(
    "cell",
    [
        *("2026", "46380", "261224", "2026.5", "1.2.3", "45/12/24", "soon", "9" * 30 + " 2026"),
        *("24 Dec", "Dec 2026", "Monday Dec 2026", "09:30", "31/02/2026", "24/12/2026 25:00"),
        *("24 Dec 2026 09:30 CST", "24 Dec 2026 09:30 XYZ", "24 Dec 2026 09:30 GMT+2"),
    ],
)
def test_nothing_of_a_date_is_guessed(cell):
    with pytest.raises(ShapeError, match="is not a time"):
        time_in(cell)
