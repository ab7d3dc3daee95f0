"""Reports made by hand, so that any text can be put in any place."""

from datetime import UTC, datetime

from msgspec.structs import replace

from tracepin.model import report as model
from tracepin.model.blame import Blame, BlamedEdit
from tracepin.model.cause import Cause, Confusion, Contrast

SPENT = model.Spending(10, 100, 100, 0.5)
QUOTED = "said-by-a-customer"
MARKUP = [
    "@octocat and @org/team",
    "#12, GH-12, org/repo#12 and 78df295ab",
    "https://example.com www.example.com a@example.com www. x",
    "![x](https://example.com/x.png) [x](y) [^1]",
    "<img src=x> </details> <!-- &#64;x",
    ":smile: (:+1:) $x$ $$y$$ $`z`$",
    "a | b \\| c \\",
    "`a` ``b ``` c`",
    "x\n\n# y\r\n```\n- [ ] z",
    "1. **x** _y_ ~~z~~",
    "<!channel> <@U1> <https://example.com|x>",
    "\x00\x1b[31m\ud800\ufffe\u202e ]]> [[ATTACHMENT|secret.txt]]",
]


def arm(label):
    return model.ArmSummary(label, "f", "p", [], 0.9, 0.9, 1.0, 0.0, 400, 900, [], 0.01, SPENT)


def candidate(verdict="regression", *, name="refund", text=QUOTED, strata=1, action="block", signal_verdict=None):
    """`name` goes wherever a user names or states something, and `text` wherever a trace is quoted."""
    own, names = signal_verdict or verdict, stratum_names(name, strata)
    groups = {each: model.GroupResult(own if each in names[-1 - strata // 2 :] else "pass", {}) for each in names}
    coarse = {"answer": model.Cell("pass", 9, 0, 0, coarse=True, not_ruled_out=0.3)}
    findings = [model.Finding("tools", "tools", each, f"{name} went wrong") for each in names]
    return model.CandidateResult(
        arm=arm(name),
        verdict=verdict,
        cases_replayed=10 * strata,
        signals={
            "tools": model.SignalResult(own, {}, action, groups),
            "answer": model.SignalResult("pass", {}, "block", {n: model.GroupResult("pass", coarse) for n in names}),
        },
        regressions=findings * (verdict == "regression"),
        warnings=findings,
        improvements=findings,
        examples=[model.Example(name, each, "tools", 3, 4, False, True, *[text] * 6) for each in names[::-1]],
        failed_cases=[name],
        doubts=[name, f"also {name}"] * (verdict == "inconclusive"),
        failures=[model.Failure(name, names[0], f"contains {name}", True, 2, 3, 0, 3, text, text)],
        unasserted={name: text},
        changed=model.Changed(["model"]),
        hold=None,
        balance=model.CaseBalance("1 case broke, 1 was fixed, 1 changed.", 1, 1, 1, [name], [name], [name]),
        similar_cases=[name],
        blame=Blame(
            f"One edit of {name} causes the regression.", [BlamedEdit(name, f"and {name}", "harmful", "line 3")]
        ),
        causes=[cause(1, name, text)],
        fixes=[cause(2, name, text)],
        confusion=Confusion(text, {text: {text: 7, "other": 2}}),
    )


def cause(number, name, text, count=3):
    summaries = {"summary": f"passes {text}", "plain_summary": f"skips {name}"}
    example = Contrast(name, text, text, text)
    return Cause(
        number=number, signal="tools", count=count, traffic_share=0.04, cases=[name], example=example, **summaries
    )


def stratum_names(name, strata):
    return [name] if strata == 1 else [f"{number}{name}" for number in range(strata)]


def ending(*candidates, name="desk", **changes):
    verdict, first = model.worst(each.verdict for each in candidates), candidates[0]
    report = model.Report(
        verdict=verdict,
        drift=f"The baseline has drifted in {name}." if name != "desk" else None,
        causes=first.causes,
        run=7,
        suite=name,
        suite_version=1,
        cases=first.cases_replayed,
        cases_replayed=first.cases_replayed,
        calls={"candidate": 10, "baseline": 10},
        cost=1.0,
        signals=first.signals,
        strata=[model.StratumSummary(each, 10, 0.1) for each in first.signals["tools"].strata],
        candidates=list(candidates),
        baseline=arm(name),
        judge=None,
        notes=[name],
        is_gate=True,
        guaranteed=True,
        can_be_accepted=True,
        rounds=2,
        policy={},
        seed=1,
        commit=None,
        started_at=datetime(2026, 1, 1, tzinfo=UTC),
        command=f"tracepin run {name}",
        url=None,
    )
    return model.RunResult(model.EXIT_CODES[verdict], report=replace(report, **changes))


def everywhere(text):
    """Each kind of ending, with this as every name and every quotation."""
    regressed, doubted = (candidate(verdict, name=text, text=text) for verdict in ("regression", "inconclusive"))
    return [
        ending(regressed, name=text),
        ending(doubted, name=text),
        ending(regressed, doubted, candidate("pass", name=text, text=text), name=text),
        model.RunResult(model.Exit.UNFINISHED, text),
    ]


def huge(text):
    return ending(*[candidate(name=text, text=text, strata=200)] * 8, name=text, notes=[text] * 50)
