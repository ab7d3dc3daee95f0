"""Pinned judges and calibrations, for the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict
from rich.table import Table

from tracepin import codec
from tracepin.model.calibration import IN_WORDS, Calibration, Interval, JudgeComparison, TriedJudge
from tracepin.model.judge import JudgePin, accept_command, differences
from tracepin.store.judge_pins import StoredJudgePin
from tracepin.text import counted
from tracepin_console.reports.output import Output, json_text
from tracepin_console.reports.text import in_full, table, terminal

MAX_NAMED = 5


def describe(pin: JudgePin) -> str:
    parameters = f", {codec.encode_text(pin.parameters)}" if pin.parameters else ""
    return f"{pin.model_in_words}, rubric {pin.rubric}{parameters}"


def show_pins(configured: JudgePin | None, pins: Sequence[StoredJudgePin]) -> None:
    """Print the configured judge and the pins. They come newest first, so a suite is held to its first row."""
    _say(f"Configured: {describe(configured)} ({configured.fingerprint})" if configured else "The judge is off.")
    if not pins:
        _say("No judge is pinned yet; a suite's first finished run pins it.")
        return
    terminal().print(table(("suite", "since", "judge", "fingerprint", "served by", "reason"), map(_pin_row, pins)))
    for pinned in {each.suite: each for each in reversed(pins)}.values():
        if configured and configured.fingerprint != pinned.pin.fingerprint:
            changes = "; ".join(differences(pinned.pin, configured))
            remedy = f"run `{accept_command(pinned.place)}`" if changes else "raise its version"
            _say(f"{pinned.place} refuses the configured judge ({changes or 'the rubric was edited'}); {remedy}.")


def _pin_row(pinned: StoredJudgePin) -> tuple[str, ...]:
    pin = pinned.pin
    served = ", ".join(pin.served.values()) or "-"
    return pinned.place, f"{pin.pinned_at:%Y-%m-%d}", describe(pin), pin.fingerprint, served, pin.reason


def show_calibrations(results: Sequence[Calibration]) -> None:
    rows = [
        (f"{each.calibrated_at:%Y-%m-%d}", _name(each.judge), each.source, _share(each.agreement)) for each in results
    ]
    if rows:
        terminal().print("", table(("calibrated", "judge", "on", "agreement"), rows), sep="\n")


class CalibrationOutput(Output):
    def __init__(self, json_path: Path | None) -> None:
        super().__init__(None)
        self.files.claim({"json": json_path})

    def calibration(self, result: Calibration, missed: list[str]) -> None:
        """Report a calibration. `missed` names the pairs on which the judge gave the label in neither order."""
        self.files.write({"json": json_text(asdict(result) | {"missed": missed})})
        self.console.print(in_full("\n".join(_figures(result))), soft_wrap=True)
        self.console.print("", _verdicts_by_label(result), "", sep="\n")
        self.console.print(in_full("\n".join(_remarks(result, missed))), soft_wrap=True)


def _figures(result: Calibration) -> Iterator[str]:
    kappa = _interval(result.kappa, "{:.2f}") if result.kappa else "none, since the labels are all the same"
    yield f"{_name(result.judge)} on {counted(result.pairs, 'pair')}, in both orders, with 95% intervals:"
    yield f"  Agreement with the labels  {_share(result.agreement)}"
    yield f"  Cohen's kappa              {kappa}"
    yield f"  Consistency across order   {_share(result.consistency)}"
    if result.right_rulings and result.wrong_rulings:
        yield f"  Right, orders combined     {_share(result.right_rulings)}"
        yield f"  Wrong, orders combined     {_share(result.wrong_rulings)}"


def _verdicts_by_label(result: Calibration) -> Table:
    columns = [*IN_WORDS.values(), "no verdict"]
    rows = [
        (words, *(f"{counts.get(verdict, 0):,}" for verdict in (*IN_WORDS, "none")))
        for label, words in IN_WORDS.items()
        if (counts := result.verdicts_by_label.get(label))
    ]
    return table(("label", *columns), rows, numbers=columns)


def _remarks(result: Calibration, missed: list[str]) -> Iterator[str]:
    if missed:
        more = f" and {len(missed) - MAX_NAMED:,} more" if len(missed) > MAX_NAMED else ""
        yield f"Missed in both orders: {', '.join(missed[:MAX_NAMED])}{more}."
    yield from _compared(result.change) if result.change else ["No judge was calibrated on these pairs before."]


def _compared(change: JudgeComparison) -> Iterator[str]:
    yield f"Against {_name(change.judge)}, calibrated on {change.calibrated_at:%Y-%m-%d}, in percentage points:"
    for name, gain in (("Agreement", change.agreement), ("Consistency", change.consistency)):
        finding = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no clear difference"
        yield f"  {name:<11}  {_interval(gain, '{:+.1%}').replace('%', '')}: {finding}"


def _name(judge: TriedJudge) -> str:
    served = f", served by {judge.served_model}" if judge.served_model not in (None, judge.model) else ""
    return f"{judge.model} (rubric {judge.rubric}{served})" if judge.rubric else f"{judge.model} (recorded)"


def _share(estimate: Interval) -> str:
    return _interval(estimate, "{:.1%}")


def _interval(estimate: Interval, layout: str) -> str:
    return "{} ({} to {})".format(*map(layout.format, (estimate.value, estimate.low, estimate.high)))


def _say(line: str) -> None:
    terminal().print(in_full(line), soft_wrap=True)
