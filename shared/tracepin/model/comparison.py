"""The request for a comparison of two sets of recordings."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from tracepin.model.money import Budget
from tracepin.model.run import Name

DEFAULT_SIZE = 2000
SUITE_PREFIX = "compare:"  # No pinned suite can have such a name.


class CompareRequest(Budget):
    key: Name
    old: Name
    new: Name
    pair_by: Name | None = None
    axes: tuple[Name, ...] = ()
    metadata: dict[str, str] = Field(default_factory=dict)
    since: datetime | None = None
    size: int = Field(default=DEFAULT_SIZE, ge=1)

    @model_validator(mode="after")
    def _sets_differ(self) -> Self:
        if self.old == self.new:
            raise ValueError(f"both sets are {self.old}, so nothing would be compared; give two values of {self.key}")
        return self
