"""Find the cases that a change cannot be tried on. The report names them, and they never count as passes."""

import shlex
from collections import Counter
from dataclasses import dataclass, field

from tracepin.errors import UsageError
from tracepin.model.arm import Arm
from tracepin.model.case import Case
from tracepin.model.chat import text_of
from tracepin.model.run import BASELINE, Subset
from tracepin.model.suite import Suite
from tracepin.model.templates import is_jinja
from tracepin.store import suites
from tracepin.store.database import Connection

MAX_UNMATCHED_SHARE = 0.1  # of a stratum
CASES_LOOKED_AT = 50  # for why none fits


@dataclass
class Eligibility:
    left_out: list[int] = field(default_factory=list)  # positions
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    framework_tools: set[str] = field(default_factory=set)


def check_eligibility(connection: Connection, suite: Suite, arms: list[Arm], subset: Subset | None) -> Eligibility:
    baseline, candidates = arms[BASELINE], arms[BASELINE + 1 :]
    idle = [arm for arm in candidates if any(arm.change.texts)]  # until a request is seen to change
    must_read_all, eligibility = baseline.agent or baseline.production.template, Eligibility()
    wanted = set(subset.positions) if subset else range(0)
    sizes: Counter[str] = Counter()
    unmatched: dict[str, list[str]] = {}
    has_accepted = False
    for member, case in suites.members_with_cases(connection, suite.id) if idle or must_read_all else ():
        eligibility.framework_tools.update(case.framework_tools)
        if subset and member.position not in wanted:
            continue
        sizes[member.stratum] += 1
        has_accepted |= case.supersedes is not None
        if baseline.agent and case.inner:
            eligibility.left_out.append(member.position)
        elif not all(arm.fits(case) for arm in arms):
            eligibility.left_out.append(member.position)
            unmatched.setdefault(member.stratum, []).append(member.name)
            if case.written and not eligibility.doubts:
                eligibility.doubts.append(
                    f"a prompt cannot be filled in for {member.name}; see --var and --earlier-template"
                )
        else:
            idle = [arm for arm in idle if _texts(arm, case) == _texts(baseline, case)]
        if not (idle or must_read_all):
            break

    if sizes and len(eligibility.left_out) == sizes.total():
        raise UsageError(_why_none(connection, suite, arms, eligibility.left_out[:CASES_LOOKED_AT]))
    if idle and not has_accepted:
        raise UsageError(f"the change ({idle[0].label}) alters no request, so it would test nothing; check the files")
    if idle:
        eligibility.notes.append("The new prompt alters no request, since it has been accepted.")
    if unmatched:
        names = [name for own in unmatched.values() for name in own]
        eligibility.notes.append(
            f"No version of the template fits {len(names)} of the cases, such as {names[0]}: they do not count."
        )
    elif eligibility.left_out:
        eligibility.notes.append(
            f"{len(eligibility.left_out)} of the cases are inner steps of the agent, and were not counted."
        )
    for stratum, own in unmatched.items():
        if len(own) > MAX_UNMATCHED_SHARE * sizes[stratum]:
            remedy = "add their version with --earlier-template, or pin this agent's traces alone with --where"
            eligibility.doubts.append(
                f"no version of the template fits {len(own)} of {sizes[stratum]} cases in {stratum}; {remedy}"
            )
    return eligibility


def _texts(arm: Arm, case: Case) -> tuple[object, object]:
    request = arm.render(case)[1]
    return request["messages"], request.get("tools")


def _why_none(connection: Connection, suite: Suite, arms: list[Arm], positions: list[int]) -> str:
    if arms[BASELINE].production.template is None:
        return "every case is an inner step of the agent; pin more of its turns"
    cases = [case for _, case in suites.load_cases(connection, suite.id, positions)]
    own = [template for arm in arms for template in (arm.production.template, arm.change.template) if template]
    if any(is_jinja(template.text) for template in own) and not any(case.template_variables for case in cases):
        return "a condition or loop needs recorded variables; give session() template_variables, or use --agent"
    texts = [(text_of(message), case.template_variables) for case in cases for message in case.request["messages"]]
    if lacking := [name for template in own for text in texts for name in template.lacking(*text)]:
        setting = shlex.quote(f"{lacking[0]}=VALUE")
        return f"the recordings have no value for the placeholder {lacking[0]}; give --var {setting}"
    return (
        "the old template fits no case's prompt; compare it with one in `tracepin traces export`, "
        "or if a newer one was accepted, give that as --earlier-template"
    )
