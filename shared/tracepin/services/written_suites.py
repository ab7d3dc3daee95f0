"""Store a case file as a suite, alone or with the pinned cases that it names."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from tracepin import codec
from tracepin.config.project import Config
from tracepin.config.written_cases import NO_ASSERTION, WrittenFile, undefined_tools
from tracepin.errors import UsageError
from tracepin.model.assertions import ScopedAssertions, Similar, call_patterns
from tracepin.model.case import Case
from tracepin.model.suite import Plan, Suite
from tracepin.redaction.keys import with_keys_pseudonymised
from tracepin.services import suite_files
from tracepin.services.pin import check_name
from tracepin.services.redactor import installed_secret, storable
from tracepin.store import suites
from tracepin.store.database import SUITES_LOCK, Connection, lock


def store(connection: Connection, config: Config, name: str, file: WrittenFile, old: WrittenFile, prompt: str) -> Suite:
    """Store a case file, unless the latest version equals it. The model, parameters and tools come from `old`."""
    check_name(name)
    lock(connection, SUITES_LOCK)
    secret, pinned = installed_secret(connection), pinned_suite(connection, file)
    shared = file.shared_assertions()
    members = [
        (stratum, with_keys_pseudonymised(_set_up(config, case, old), Case, secret))
        for stratum, case in checked_members(file, shared, has_other_assertions=bool(config.assertions))
    ]
    is_redacted = bool(pinned and pinned.contents.redacted_with)  # and so will the prompt be
    holders: list[ScopedAssertions | Case] = [*shared, *(case for _, case in members if is_redacted)]
    for holder in holders:
        holder.assertions = storable(connection, config, holder.assertions, is_redacted)
    digest = codec.fingerprint([members, shared, prompt, pinned and [pinned.id, pinned.size]])
    for latest in suites.versions(connection, name, most=1):
        if latest.plan.file_digest == digest and latest.size == len(members) + (pinned.size if pinned else 0):
            return latest
    plan = pinned.plan if pinned else Plan([], 0, [])
    if unknown := file.settings.strata.keys() - dict(members).keys() - {stratum.name for stratum in plan.strata}:
        raise UsageError(f"{file.path}: no case is in the stratum {min(unknown)!r}; check its name")
    names = [case.name for _, case in members]
    plan = replace(
        plan,
        assertions=[*plan.assertions, *shared],
        kept=[*plan.kept, *names],
        pinned=pinned.name if pinned else None,
        prompt=prompt,
        file_digest=digest,
        accepted_run=None,
        undone_run=None,
    )
    return suites.add(connection, name, plan, chain(members, _pinned_members(connection, pinned, set(names), file)))


def import_file(connection: Connection, config: Config, file: WrittenFile) -> Suite:
    own = file.settings
    if own.pinned and (own.model or own.prompt or own.parameters or own.tools):
        raise UsageError(
            f"a stored suite cannot give the model, prompt, parameters or tools of {file.path} to its pinned cases; "
            "import the written cases without `pinned`, or use `tracepin run` on the file"
        )
    return store(connection, config, file.suite_name, file, file, file.fingerprint())


def pinned_suite(connection: Connection, file: WrittenFile) -> Suite | None:
    if (name := file.settings.pinned) is None:
        return None
    if name.endswith(".json"):
        return suite_files.load(connection, file.path.parent / name, under_own_name=False)
    return suites.find(connection, name)


def checked_members(
    file: WrittenFile, shared: list[ScopedAssertions], *, has_other_assertions: bool
) -> Iterator[tuple[str, Case]]:
    """Yield a file's cases with their strata, and refuse a case or a rule that could never fail."""
    for stratum, case in file.members():
        where = f"{file.path}: case {case.name}"
        inherited = [each for scoped in shared if scoped.covers(stratum, case.name) for each in scoped.assertions]
        if not (case.assertions or inherited or has_other_assertions):
            raise UsageError(f"{where} {NO_ASSERTION}")
        if any(isinstance(each.check, Similar) and not each.check.to for each in case.assertions):
            raise UsageError(f"{where} has no recording to be similar to; write `similar: {{to: TEXT}}`")
        tools = case.request.get("tools", file.tools)
        if tools and (unknown := undefined_tools(tools, call_patterns(case.assertions))):
            raise UsageError(f"{where} asserts on the tool {unknown[0]}, which is not under `tools`; check its name")
        yield stratum, case


def _set_up(config: Config, case: Case, old: WrittenFile) -> Case:
    provider, model = config.locate(old.settings.model) if old.settings.model else (config.default_provider, None)
    given = {"model": model, "tools": old.tools} | old.settings.parameters
    request = {key: value for key, value in given.items() if value is not None} | case.request
    return replace(case, request=request, provider=None if provider == config.default_provider else provider)


def _pinned_members(
    connection: Connection, pinned: Suite | None, taken: set[str], file: WrittenFile
) -> Iterator[tuple[str, Case]]:
    for member, case in suites.members_with_cases(connection, pinned.id) if pinned else ():
        if member.name in taken:
            raise UsageError(f"{file.path}: a pinned case is named {member.name!r} too; rename the written one")
        yield member.stratum, case
