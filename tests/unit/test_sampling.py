from hypothesis import given
from hypothesis import strategies as st

from tracepin.services.sampling import FLOOR, allocate


@given(st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 400), min_size=1), st.integers(6, 600))
def test_the_size_is_shared_out_whole_with_a_floor_for_every_stratum(traffic, size):
    quota = allocate(traffic, size)
    assert sum(quota.values()) == min(size, sum(traffic.values()))
    assert all(min(FLOOR, size // len(traffic), turns) <= quota[name] <= turns for name, turns in traffic.items())
    assert quota == allocate(dict(reversed(traffic.items())), size)


def test_beyond_the_floor_cases_go_by_the_square_root_of_traffic():
    assert allocate({"common": 8100, "rare": 900, "tiny": 12}, 130) == {"common": 90, "rare": 30, "tiny": 10}
