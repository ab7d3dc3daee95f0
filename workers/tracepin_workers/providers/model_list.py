"""A provider's list of models, and what it says about a name that is not on it."""

from difflib import get_close_matches
from typing import Any

from tracepin_workers.providers.faults import Misconfigured

ModelList = dict[str, str | None]  # each model, and the day that it shuts down if one is announced


class NoSuchModel(Misconfigured):
    """The provider does not serve the model, which may have been retired."""


def read_model_list(payload: Any) -> ModelList | None:
    match payload:
        case {"data": list(listed)}:  # Gemini lists each name after `models/`, and takes it either way.
            models = (model for model in listed if isinstance(model, dict))
            return {str(model.get("id")).removeprefix("models/"): model.get("shutdown_date") for model in models}
    return None


def is_listed(model: str, models: ModelList) -> bool:
    return model.removeprefix("models/") in models


def near_matches(model: str, models: ModelList) -> str:
    """Give a clause that names the listed models most like one that is missing, or nothing if none is like it."""
    lasting = [name for name, shutdown_date in models.items() if not shutdown_date]
    near = get_close_matches(model, lasting, cutoff=0.5)
    return f"; the nearest that it lists: {', '.join(near)}" if near else ""
