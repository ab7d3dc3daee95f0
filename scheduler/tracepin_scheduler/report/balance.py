"""Count and name the cases that broke, were fixed or changed. Every report leads with these."""

from tracepin.model.report import CaseBalance, counted, were_fixed
from tracepin.model.run import Mode
from tracepin.verdict.results import Results
from tracepin_scheduler.run_state import RunState

MAX_NAMED = 500


def case_balance(run_state: RunState, results: Results) -> CaseBalance:
    broken, fixed, changed = (
        sorted(case for case, own in results.effects.items() if own == effect)
        for effect in ("broken", "fixed", "changed")
    )
    summary = f"{counted(len(broken), 'case') if broken else 'No case'} broke, {were_fixed(len(fixed))}, "
    summary += f"{len(changed):,} changed" if changed else "none changed"
    if thin := {flip.case for flip in results.failing() if flip.metric.is_by_case} - results.effects.keys():
        summary += f"; {len(thin):,} went wrong in some replays"
    if results.undecided:
        summary += f"; the judge could not decide {len(results.undecided):,}"
    if run_state.spec.mode is Mode.NO_BASELINE and not run_state.suite.is_written:
        summary += ", by one replay of each"
    names = (run_state.names(cases[:MAX_NAMED]) for cases in (broken, fixed, changed))
    return CaseBalance(f"{summary}.", len(broken), len(fixed), len(changed), *names)
