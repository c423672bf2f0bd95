"""The jobs of `--multirun`: one for each combination of values on the command line and in `hydra.sweeper.params`."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from perceptron_lab.config.composer import Composer, is_several_experiments, key_of, quoted
from perceptron_lab.config.grammar import as_typed, is_link
from perceptron_lab.config.request import Request, flatten
from perceptron_lab.configuration import GROUPS
from perceptron_lab.errors import InputError
from perceptron_lab.keys import as_text
from perceptron_lab.sweeps.spec import length

MOST_JOBS = 10_000
NEEDS_NO_QUOTES = re.compile(r"[A-Za-z/][\w./-]*", re.ASCII)


def words_of_jobs(words: Sequence[str], parse: Callable[[Sequence[str]], Request]) -> list[list[str]]:
    """Return each job's own command line, in Hydra's order: the last key changes fastest."""
    composer = parse([word for word in words if not is_several_experiments(word)]).composer
    params = flatten(composer.tree["hydra"]["sweeper"].get("params") or {})
    by_key = {key.lstrip("+"): f"{key}={as_text(value)}" for key, value in params.items()}
    by_key |= {key_of(word): word for word in words}
    axes = [_word_for_each_value(key, word, composer) for key, word in by_key.items()]
    _check_count(math.prod(map(len, axes)))
    return [list(job) for job in itertools.product(*axes)]


def _word_for_each_value(key: str, word: str, composer: Composer) -> list[str]:
    text = word.partition("=")[2]
    if key.startswith(("hydra.", "hydra/", "~")) or is_link(key, text):
        return [word]
    is_group = key in (*GROUPS, "experiment")
    values = as_typed(key, text, composer.options_of(key) if is_group else None)
    _check_count(length(values))
    if is_group and values:
        return [f"{key}={as_text(value)}" for value in values]
    if len(values) > 1:
        return [f"{key}={_as_word(value)}" for value in values]
    return [word]


def _check_count(jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise InputError(
            f"--multirun would make {jobs:,} jobs, and the limit is {MOST_JOBS:,}. Without it, they are one sweep."
        )


def _as_word(value: Any) -> str:
    """Return a value as text that reads back as that value."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_word, value))}]"
    if isinstance(value, str) and not NEEDS_NO_QUOTES.fullmatch(value):
        return quoted(value)
    return as_text(value)
