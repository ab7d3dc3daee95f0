"""Build a run's arms from those that the config names and from the request's options, and redact them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tracepin import git
from tracepin.config.project import ArmSettings, Config
from tracepin.errors import UsageError
from tracepin.model import templates
from tracepin.model.arm import Agent, Arm, Change
from tracepin.model.run import BASELINE, RunRequest
from tracepin.model.suite import Suite
from tracepin.model.templates import Template
from tracepin.redaction.keys import with_keys_pseudonymised
from tracepin.services.redactor import installed_redactor, installed_secret
from tracepin.store.database import Connection
from tracepin.traces.redaction import SECRET_VARIABLE


def make_arms(config: Config, request: RunRequest, suite: Suite, from_case_file: Change) -> list[Arm]:
    """Build the baseline, then one candidate for each combination of candidate name and model."""
    settings = _named(config.baselines, "baselines", request.baseline) if request.baseline else config.baseline
    production = _located(config, settings.read().overlaid(request.baseline_change()).overlaid(from_case_file))
    candidates = list(_candidates(config, request))
    changes = [change for _, change in candidates]
    _complete_agents(config, request, settings, production, changes)
    _complete_templates(request, production, changes, _versions_in_git(settings.template))

    arms = [baseline := Arm("", config.default_provider, production, Change())]
    baseline.label = _baseline_label(baseline, suite, request.baseline_folder or settings.folder)
    unchanged = baseline.label if request.no_baseline else "no change"
    unchanged += ", checked for drift" if request.drift else ""
    for name, change in candidates:
        arms.append(Arm(_label(request, name, change) or unchanged, config.default_provider, production, change))
    if suite.contents.system_prompts > 1 and any(each.system_prompt is not None for each in (production, *changes)):
        raise UsageError(
            f"the cases of {suite.name} have different system prompts, and one file in their place would erase what "
            "each was filled in with; give the prompt's template with --template, or use --append-prompt"
        )
    return arms


def _candidates(config: Config, request: RunRequest) -> Iterator[tuple[str | None, Change]]:
    """Give each candidate's name in the config, if it has one, and its change."""
    for name in request.candidates or [None]:
        settings = _named(config.candidates, "candidates", name) if name else ArmSettings()
        for model in dict.fromkeys(request.models) or [None]:
            change = _located(config, settings.read().overlaid(request.candidate_change(model)))
            change.agent = _agent(config, request.agent) or _agent(
                config, settings.agent, settings.ref, settings.folder
            )
            yield name, change


def _baseline_label(baseline: Arm, suite: Suite, folder: Path | None) -> str:
    production = baseline.production
    models = dict.fromkeys(baseline.target(recorded)[1] or "no model" for recorded in suite.contents.models)
    model = production.model if production.agent else " / ".join(list(models)[:3])
    label = Change(model=model, parameters=production.parameters, agent=production.agent).describe()
    return f"{label} in {folder}" if folder else label


def _label(request: RunRequest, name: str | None, change: Change) -> str:
    if not name:
        return change.describe()
    return f"{name} {change.model}" if change.model and len(request.models) > 1 else name


def _named(known: dict[str, ArmSettings], block: str, name: str) -> ArmSettings:
    if name not in known:
        raise UsageError(f"there is no {name!r} under {block} in the config; it has {', '.join(known) or 'none'}")
    return known[name]


def _located(config: Config, change: Change) -> Change:
    """Split a change's `PROVIDER:MODEL` into its two fields."""
    if change.model:
        change.provider, change.model = config.locate(change.model)
    return change


def _versions_in_git(path: Path | None) -> list[str]:
    with suppress(UsageError):  # it need not be in a repository
        return git.versions("HEAD", path) if path else []
    return []


def _complete_templates(request: RunRequest, production: Change, changes: list[Change], in_git: list[str]) -> None:
    """Give each template all known versions: a recording, which fills in both arms, may come from any of them."""
    new = [change.template for change in changes if change.template]
    if new and not production.template:
        raise UsageError(
            "a new template needs the one that production runs; give --old-template FILE or --baseline-ref REF"
        )
    own = [production.template, *new] if production.template else []
    earlier = [
        text for text in (*request.earlier_templates, *in_git) if templates.is_usable(text) or templates.is_jinja(text)
    ]
    for template in own:
        template.known = list(dict.fromkeys([*(each.text for each in own), *earlier]))
        template.values = request.variables | template.values
        template.style = templates.style_of(each.text for each in own)
    for change in changes:  # with another model, an unchanged template only says what both arms run
        if change.template == production.template and (change.model or change.parameters):
            change.template = None


def _agent(config: Config, name: str | None, ref: str | None = None, folder: Path | None = None) -> Agent | None:
    if name is None:
        return None
    if name in config.targets:
        if ref or folder:
            raise UsageError(
                f"the target {name} is not a Python function, so it has no ref or folder; give --baseline-agent"
            )
        return Agent(name)
    if config.broker or ":" not in name:
        how = (
            "on a cluster, serve it with `tracepin target` and list it there"
            if config.broker
            else "or name a module:function"
        )
        raise UsageError(f"there is no {name!r} under targets in the config; {how}")
    commit, here = git.resolve(ref) if ref else None, Path().resolve()
    root, original = git.checkout(commit) if commit else ((folder or here).resolve(), here)
    return Agent(
        name, str(root / here.relative_to(original)), commit, () if root == original else (str(root), str(original))
    )


def _complete_agents(
    config: Config, request: RunRequest, settings: ArmSettings, production: Change, changes: list[Change]
) -> None:
    """Set the arms' agents, so that the baseline is the same function at another ref or folder, or another agent."""
    candidate = next((change.agent.name for change in changes if change.agent), None)
    name = request.baseline_agent or settings.agent or candidate
    if name is None:
        if request.baseline_folder or (request.baseline_ref and not request.template):
            raise UsageError(
                "--baseline-ref and --baseline-folder say where the old code or template is; give --agent or --template"
            )
        return
    is_placed = request.baseline_ref or request.baseline_folder
    ref, folder = (request.baseline_ref, request.baseline_folder) if is_placed else (settings.ref, settings.folder)
    production.agent = _agent(config, name, ref, folder)
    if any(any(change.texts) for change in (production, *changes)):
        raise UsageError("an agent's prompts and tools are in its code; drop the prompt option, and change the code")
    for change in changes:
        if change.agent is None and (is_placed or change == Change()):
            change.agent = _agent(config, name)  # the same function, as it stands in the working directory
    if not request.no_baseline and any(change == Change(agent=production.agent) for change in changes):
        raise UsageError(
            "both arms would run the same code; give --baseline-ref, --baseline-folder or --baseline-agent"
        )


def redact_arms(connection: Connection, config: Config, suite: Suite, arms: list[Arm]) -> None:
    """Give new prompts and tools the recordings' pseudonyms, or else their answers would seem to differ."""
    changes = [change for change in (arms[BASELINE].production, *(arm.change for arm in arms)) if any(change.texts)]
    redactor = installed_redactor(config, connection) if changes and suite.contents.redacted_with else None
    for change in changes if redactor or suite.contents.written else ():
        if redactor is None:  # written cases are stored as they were written, but for keys
            texts = with_keys_pseudonymised(change.texts, list[Any], installed_secret(connection))
        else:
            texts = redactor.value(change.texts)
        if redactor and texts != change.texts and suite.contents.redacted_with != [redactor.secret_id]:
            raise UsageError(
                f"the new prompt or tools hold a value that is redacted, and {suite.name} was redacted with another "
                f"secret; set {SECRET_VARIABLE} to the recorder's, or to what `tracepin traces secret` prints there"
            )
        change.system_prompt, change.append_prompt, change.tools, template = texts
        change.template = template and msgspec.convert(template, Template)
