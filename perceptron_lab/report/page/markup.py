"""The macros of views.html, as functions. Jinja escapes every name that goes into them."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from perceptron_lab.text import printable


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@functools.cache
def _macros() -> Any:
    def as_text(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    jinja = jinja2.Environment(autoescape=True, finalize=as_text, trim_blocks=True, undefined=jinja2.StrictUndefined)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return jinja.from_string(asset("views.html")).module


def html(macro: str, **values: Any) -> str:
    return str(getattr(_macros(), macro)(**values))
