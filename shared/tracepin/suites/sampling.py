"""How many cases each stratum gets, and which."""

import hashlib
import heapq
import math
from collections.abc import Mapping

FLOOR = 10


def allocate(traffic: Mapping[str, int], size: int) -> dict[str, int]:
    """Every stratum gets a floor; beyond it cases go by the square root of traffic, which favours the rare."""
    floor = min(FLOOR, size // len(traffic))
    quota = {name: min(floor, turns) for name, turns in traffic.items()}

    def claim(name: str) -> tuple[float, str]:
        return (quota[name] + 0.5) / math.sqrt(traffic[name]), name

    claims = sorted(claim(name) for name in traffic if quota[name] < traffic[name])
    for _ in range(min(size, sum(traffic.values())) - sum(quota.values())):
        _, name = heapq.heappop(claims)
        quota[name] += 1
        if quota[name] < traffic[name]:
            heapq.heappush(claims, claim(name))
    return quota


def lot(seed: int, case_name: str) -> int:
    """A case's place in the draw. It depends on no other case, so the order of import changes nothing."""
    return int.from_bytes(hashlib.blake2b(f"{seed}/{case_name}".encode(), digest_size=7).digest())
