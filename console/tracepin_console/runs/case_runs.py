"""A run of a case file: the file as it stands is the candidate, and its baseline is whatever else was named."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tracepin import git
from tracepin.config.case_file import CaseFile
from tracepin.config.project import ArmSettings, Config
from tracepin.config.written_cases import WrittenFile, case_settings
from tracepin.errors import UsageError
from tracepin.files import parse_tools, parse_yaml, read_text
from tracepin.model.arm import Change
from tracepin.model.run import RunRequest, RunSpec
from tracepin.model.suite import Suite
from tracepin.model.templates import template_of
from tracepin.services import written_suites
from tracepin.services.suite_files import FROM_FILE
from tracepin.store.database import Connection
from tracepin_scheduler.planning.spec import plan_run

CHANGES = ("models", "template", "system_prompt", "append_prompt", "parameters", "tools", "candidates")


def plan_case_file(
    connection: Connection, config: Config, request: RunRequest, *, store_baseline: bool
) -> tuple[Suite, RunSpec]:
    """Store the file's cases, and plan the run of them."""
    new = WrittenFile.read(Path(request.suite), spare_prompt=request.template)
    new = _with_settings(new, variables=new.settings.variables | request.variables)
    production = config.baselines.get(request.baseline or "", config.baseline)
    ref, has_agent = request.baseline_ref or production.ref, bool(request.agent or production.agent)
    if has_agent and new.prompt is not None:
        raise UsageError(f"an agent's prompt is in its code; remove `prompt` from {new.path}")
    old = _as_at(git.resolve(ref), new) if ref else None
    settings, baseline = _settings(request, production, old, new, has_agent)
    given = dict(request) | settings
    if has_agent:
        has_baseline = any((ref, request.baseline_folder, request.baseline_agent, production.agent))
    else:
        given |= _prompts(config, request, production, old, new, ref) | {"baseline_ref": None}
        baseline.template = template_of(given["old_template"], _old_variables(old, new))
        has_model = (old or new).settings.model or request.baseline_model or production.model
        has_baseline = bool(has_model) and any(given[name] for name in CHANGES)
    stored_as = _with_settings(old, model=old.settings.model or new.settings.model) if old else new
    prompt = new.fingerprint(request.template, request.tools)
    suite = written_suites.store(connection, config, new.suite_name + FROM_FILE, new, stored_as, prompt)
    given["suite"] = f"{suite.name}@{suite.version}"
    given["no_baseline"] = request.no_baseline or not (has_baseline or new.settings.pinned)
    suite, spec = plan_run(
        connection, config, request.model_copy(update=given), baseline, store_baseline=store_baseline
    )
    if ref and not old:
        spec.notes.append(f"There is no {new.path.name} at {ref}, so its earlier settings are unknown.")
    return suite, spec


def _with_settings(file: WrittenFile, **settings: Any) -> WrittenFile:
    return replace(file, settings=file.settings.model_copy(update=settings))


def _as_at(commit: str, new: WrittenFile) -> WrittenFile | None:
    text = git.text_if_at(commit, new.path) if new.settings.sheet != Path(new.path.name) else None
    if not text:
        return None
    settings = case_settings(parse_yaml(text, where := f"{new.path} at {commit[:8]}"), where)
    prompt = git.text_if_at(commit, new.path.parent / settings.prompt) if settings.prompt else None
    if isinstance(tools := settings.tools, Path):
        text = git.text_if_at(commit, new.path.parent / tools)
        tools = parse_tools(text, f"{tools} at {commit[:8]}") if text else new.tools
    return WrittenFile(new.path, settings, prompt, tools)


def _prompts(
    config: Config,
    request: RunRequest,
    production: ArmSettings,
    old: WrittenFile | None,
    new: WrittenFile,
    ref: str | None,
) -> dict[str, Any]:
    """Give the request's old and new templates and variables.

    A file's own variables are part of its prompt. A case's are its input, and so are the same for both arms.
    """
    if new.prompt is None:
        if old and old.prompt:
            raise UsageError(f"{new.path} has a prompt at {ref} and none now; restore `prompt`, or run it with no ref")
        return {}
    prompt_file = (old and old.settings.prompt) or new.settings.prompt
    path = new.path.parent / prompt_file if prompt_file else None
    commit, pinned = git.resolve(ref) if ref else None, new.settings.pinned
    before = request.old_template or _production_prompt(production, commit, path)
    if pinned and not before:
        raise UsageError(
            f"the pinned cases of {new.path} need the prompt that production runs; "
            "give a --baseline-ref REF that has it or --old-template FILE, or set baseline.ref"
        )
    before, after = before or new.prompt, request.template or new.prompt
    is_changed = before.strip() != after.strip() or production.system_prompt or _has_new_values(old, new)
    has_own = any(config.candidates[name].template for name in request.candidates if name in config.candidates)
    earlier = git.versions(commit, path) if commit and path and pinned else []
    return {
        "template": after if is_changed and request.system_prompt is None and not has_own else None,
        "old_template": before if is_changed or pinned or has_own else None,
        "earlier_templates": (*request.earlier_templates, *earlier),
        "variables": new.settings.variables,
    }


def _production_prompt(production: ArmSettings, commit: str | None, path: Path | None) -> str | None:
    """Read production's prompt: the config's template, or else the prompt's file as the commit has it."""
    if production.template and (text := read_text(production.template)):
        return text
    return git.text_if_at(commit, path) if commit and path else None


def _old_variables(old: WrittenFile | None, new: WrittenFile) -> dict[str, str]:
    return new.settings.variables | (old.settings.variables if old else {})


def _has_new_values(old: WrittenFile | None, new: WrittenFile) -> bool:
    used = new.template.names if new.template else ()
    return any(_old_variables(old, new).get(name) != new.settings.variables.get(name) for name in used)


def _settings(
    request: RunRequest, production: ArmSettings, old: WrittenFile | None, new: WrittenFile, has_agent: bool
) -> tuple[dict[str, Any], Change]:
    """Give the candidate's models, parameters and tools, and the baseline's.

    Written cases are stored with the old settings. Recordings and agents have their own, which the arms replace.
    """
    needs_arms = has_agent or new.settings.pinned
    old = old or (WrittenFile(new.path, CaseFile.model_construct(), None, None) if needs_arms else new)
    model, old_model = new.settings.model, request.baseline_model or production.model or old.settings.model
    before = old.settings.parameters | production.parameters
    after = dict.fromkeys(old.settings.parameters) | new.settings.parameters
    has_new_tools = not has_agent and (new.tools != old.tools or (production.tools and new.tools))
    of_candidate = {
        "models": request.models or ((model,) if model and model != old_model else ()),
        "parameters": {name: value for name, value in after.items() if before.get(name) != value} | request.parameters,
        "tools": (new.tools or []) if has_new_tools and request.tools is None else request.tools,
    }
    old_tools = None if has_agent or production.tools else old.tools
    return of_candidate, Change(model=old_model, parameters=before, tools=old_tools) if needs_arms else Change()
