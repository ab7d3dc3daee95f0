"""Counts of an arm's replays that the verdict's rows do not hold, such as costs and unchecked cases."""

from collections import Counter
from dataclasses import dataclass, field

from tracepin.model.run import Outcome
from tracepin.verdict.musts import Musts


@dataclass
class Tally:
    """One arm's counts. Assertions and unchecked cases are counted in every round, and the rest only in the screen."""

    replays: int = 0
    rejoined: int = 0
    without_token_count: int = 0  # replays with no count of tokens
    adaptations: Counter[str] = field(default_factory=Counter)
    costs: dict[int, float] = field(default_factory=dict)  # by case
    served_models: set[str] = field(default_factory=set)
    unchecked: set[int] = field(default_factory=set)
    similar_checked: set[int] = field(default_factory=set)
    similar_unchecked: set[int] = field(default_factory=set)
    musts: Musts = field(default_factory=Musts)
    missed: set[int] = field(default_factory=set)
    unbound: set[int] = field(default_factory=set)
    asserted: set[int] = field(default_factory=set)
    _unasserted: dict[int, str] = field(default_factory=dict)

    @property
    def unasserted(self) -> dict[int, str]:
        """Give the cases in which no replay had all its assertions checked, each with a reason."""
        return {case: why for case, why in self._unasserted.items() if case not in self.asserted}

    def count_cost(self, case: int, outcome: Outcome) -> None:
        if outcome.cost is not None:
            self.costs[case] = outcome.cost

    def count_assertions(self, case: int, outcome: Outcome) -> None:
        self.musts.count(case, outcome.failed_must)
        if outcome.failed_should:
            self.missed.add(case)
        if outcome.unbound:
            self.unbound.add(case)
        if outcome.unasserted:
            self._unasserted.setdefault(case, outcome.unasserted)
        elif outcome.failed_must is not None or outcome.failed_should is not None:
            self.asserted.add(case)

    def count_similar(self, case: int, outcome: Outcome) -> None:
        (self.similar_unchecked if outcome.unchecked or outcome.unjudged else self.similar_checked).add(case)

    def count(self, case: int, outcome: Outcome, in_screen: bool) -> None:
        self.count_assertions(case, outcome)
        if outcome.unchecked or outcome.unjudged:
            self.unchecked.add(case)
        if outcome.unchecked or not in_screen:
            return
        self.replays += 1
        self.rejoined += outcome.rejoined
        self.without_token_count += outcome.output_tokens is None and not (outcome.erred or outcome.stopped)
        for adaptation in outcome.adaptations:
            self.adaptations[adaptation] += 1
        self.count_cost(case, outcome)
        if outcome.served_model:
            self.served_models.add(outcome.served_model)
