"""The macros of views.html, as functions. Jinja escapes every name that goes into them."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from perceptron_lab.text import printable


def asset(name: str) -> str:
    """The text of one of the files beside this one."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def html(macro: str, **values: Any) -> str:
    """What a macro makes of these values."""
    fill = getattr(_macros(), macro)
    return str(fill(**values))


def notice(text: str) -> str:
    """The HTML of a message that stands in place of a view."""
    return html("notice", text=text)


@functools.cache
def _macros() -> Any:
    jinja = jinja2.Environment(
        autoescape=True, finalize=_printable, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return jinja.from_string(asset("views.html")).module


def _printable(value: Any) -> Any:
    """Plain text without its control codes. Finished HTML is a subclass of str, and is left as it is."""
    return printable(value) if type(value) is str else value
