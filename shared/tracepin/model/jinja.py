"""Render Jinja templates in a sandbox. Jinja is slow to import, so import this module only for such a template."""

from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from jinja2 import Template, TemplateSyntaxError, Undefined, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Unprintable(Undefined):
    """A missing value that is false in a condition, and that fails if it is printed or looped over."""

    __str__ = __iter__ = Undefined._fail_with_undefined_error


class Dialect(NamedTuple):
    """The settings of the app's own Jinja environment, which a recording shows only by its result."""

    is_lenient: bool = False  # A missing value prints as nothing.
    trim_blocks: bool = False
    lstrip_blocks: bool = False


DIALECTS = [Dialect(*each) for each in product((False, True), repeat=3)]


@lru_cache(maxsize=len(DIALECTS))
def _environment(dialect: Dialect) -> ImmutableSandboxedEnvironment:
    return ImmutableSandboxedEnvironment(
        extensions=["jinja2.ext.loopcontrols"],
        undefined=Undefined if dialect.is_lenient else Unprintable,
        trim_blocks=dialect.trim_blocks,
        lstrip_blocks=dialect.lstrip_blocks,
    )


@lru_cache(maxsize=512)
def _compiled(text: str, dialect: Dialect) -> Template:
    return _environment(dialect).from_string(text)


@lru_cache(maxsize=256)
def fault_in(text: str) -> str | None:
    """Say why a template cannot be rendered, if that shows without any values."""
    try:
        _compiled(text, Dialect())
    except TemplateSyntaxError as error:
        return f"line {error.lineno} of the template is not valid Jinja: {error.message}"
    if list(meta.find_referenced_templates(_environment(Dialect()).parse(text))):
        return "the template includes, imports or extends another"
    return None


@lru_cache(maxsize=256)
def names_in(text: str) -> frozenset[str]:
    """Give the names of the variables that a template reads."""
    return frozenset(() if fault_in(text) else meta.find_undeclared_variables(_environment(Dialect()).parse(text)))


def render(text: str, variables: dict[str, Any], dialect: Dialect) -> str | None:
    """Give the text without the space round it, or None if these variables do not suit the template."""
    try:
        return None if fault_in(text) else _compiled(text, dialect).render(variables).strip()
    except Exception:  # An expression can raise anything, and so does the sandbox when it refuses one.
        return None
