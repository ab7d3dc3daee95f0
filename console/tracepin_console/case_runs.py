"""A run of a case file: the file as it stands is the candidate, and its baseline is whatever else was named."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tracepin import git
from tracepin.config import ArmSettings, Config
from tracepin.errors import UsageError
from tracepin.files import parse_tools, parse_yaml, read_text
from tracepin.requests import RunRequest
from tracepin.store.database import Connection
from tracepin.suites import written_suites
from tracepin.suites.files import FROM_FILE
from tracepin.suites.written import WrittenFile, case_settings

CHANGES = ("models", "template", "system_prompt", "append_prompt", "parameters", "tools", "candidates")


def stored_request(connection: Connection, config: Config, request: RunRequest) -> RunRequest:
    """Store the file's cases, and give the request that runs them."""
    new = WrittenFile.read(Path(request.suite), spare_prompt=request.template)
    new = replace(
        new, settings=new.settings.model_copy(update={"variables": new.settings.variables | request.variables})
    )
    production = config.baselines.get(request.baseline or "", config.baseline)
    if request.agent or production.agent:
        if new.prompt is not None:
            raise UsageError(f"an agent's prompt is in its code; remove `prompt` from {new.path}")
        old, update = new, {}
        has_baseline = any((request.baseline_ref, request.baseline_folder, request.baseline_agent, production.agent))
    else:
        ref = request.baseline_ref or production.ref
        old = _as_at(git.resolve(ref), new) if ref else new
        update = _prompts(request, production, old, new, ref) | _settings(request, production, old, new)
        has_change = any(update.get(name) or getattr(request, name) for name in CHANGES)
        has_baseline = has_change and any((old.settings.model, request.baseline_model, production.model))
    prompt = new.fingerprint(request.template, request.tools)
    suite = written_suites.store(connection, config, new.suite_name + FROM_FILE, new, old, prompt)
    unpaired = request.no_baseline or not (has_baseline or new.settings.pinned)
    return request.model_copy(update=update | {"suite": f"{suite.name}@{suite.version}", "no_baseline": unpaired})


def _as_at(commit: str, new: WrittenFile) -> WrittenFile:
    """What the commit lacks is as it is now."""
    text = git.text_if_at(commit, new.path) if new.settings.sheet != Path(new.path.name) else None
    where = f"{new.path} at {commit[:8]}"
    settings = case_settings(parse_yaml(text, where), where) if text else new.settings
    prompt = git.text_if_at(commit, new.path.parent / settings.prompt) if settings.prompt else None
    if isinstance(tools := settings.tools, Path):
        text = git.text_if_at(commit, new.path.parent / tools)
        tools = parse_tools(text, f"{tools} at {commit[:8]}") if text else new.tools
    settings = settings.model_copy(update={"model": settings.model or new.settings.model})
    return WrittenFile(new.path, settings, prompt or new.prompt, tools)


def _prompts(
    request: RunRequest, production: ArmSettings, old: WrittenFile, new: WrittenFile, ref: str | None
) -> dict[str, Any]:
    if new.prompt is None or old.prompt is None:
        return {"baseline_ref": None}
    named = request.old_template or (read_text(production.template) if production.template else None)
    if new.settings.pinned and not (named or ref):
        raise UsageError(
            f"the pinned cases of {new.path} need the prompt that production runs; "
            "give --baseline-ref REF or --old-template FILE, or set baseline.ref"
        )
    before, after = named or old.prompt, request.template or new.prompt
    is_changed = request.system_prompt is None and (before.strip() != after.strip() or production.system_prompt)
    earlier = []
    if ref and old.settings.prompt and new.settings.pinned:
        earlier = git.versions(git.resolve(ref), new.path.parent / old.settings.prompt)
    return {
        "baseline_ref": None,
        "template": after if is_changed else None,
        "old_template": before if is_changed or new.settings.pinned else None,
        "earlier_templates": (*request.earlier_templates, *earlier),
        "variables": old.settings.variables | new.settings.variables,
    }


def _settings(request: RunRequest, production: ArmSettings, old: WrittenFile, new: WrittenFile) -> dict[str, Any]:
    """Cases are stored with the old settings, so whatever the file has changed is part of the candidate."""
    model, old_model = new.settings.model, request.baseline_model or production.model or old.settings.model
    before = old.settings.parameters | production.parameters
    after = dict.fromkeys(old.settings.parameters) | new.settings.parameters
    has_new_tools = new.tools != old.tools or (production.tools and new.tools)
    return {
        "models": request.models or ((model,) if model and model != old_model else ()),
        "parameters": {name: value for name, value in after.items() if before.get(name) != value} | request.parameters,
        "tools": (new.tools or []) if has_new_tools and request.tools is None else request.tools,
    }
