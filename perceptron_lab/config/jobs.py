"""The jobs of `--multirun`: one for each combination of values on the command line and in `hydra.sweeper.params`."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from perceptron_lab import keys
from perceptron_lab.config.composer import Composer, is_several_experiments, key_of, quoted
from perceptron_lab.config.grammar import as_typed, is_link
from perceptron_lab.config.request import Request, flatten
from perceptron_lab.errors import InputError
from perceptron_lab.sweeps.spec import length

MOST_JOBS = 10_000


def words_of_jobs(words: Sequence[str], parse: Callable[[Sequence[str]], Request]) -> list[list[str]]:
    """Each job's own command line, in Hydra's order: the last key changes fastest."""
    composer = parse([word for word in words if not is_several_experiments(word)]).composer
    params = flatten(composer.tree["hydra"]["sweeper"].get("params") or {})
    by_key = {key.lstrip("+"): f"{key}={keys.as_text(value)}" for key, value in params.items()}
    by_key |= {key_of(word): word for word in words}
    axes = [_choices(key, word, composer) for key, word in by_key.items()]
    if (count := math.prod(map(len, axes))) > MOST_JOBS:
        raise InputError(_too_many(count))
    return [list(job) for job in itertools.product(*axes)]


def _choices(key: str, word: str, composer: Composer) -> list[str]:
    text = word.partition("=")[2]
    if key.startswith(("hydra.", "hydra/", "~")) or is_link(key, text):
        return [word]
    is_group = key in (*keys.GROUPS, "experiment")
    values = as_typed(key, text, composer.options_of(key) if is_group else None)
    if length(values) > MOST_JOBS:
        raise InputError(_too_many(length(values)))
    if not values or (len(values) == 1 and not is_group):
        return [word]
    return [f"{key}={keys.as_text(value) if is_group else _as_word(value)}" for value in values]


def _too_many(count: int) -> str:
    return f"--multirun would make {count:,} jobs, and the limit is {MOST_JOBS:,}. Without it, they are one sweep."


def _as_word(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_word, value))}]"
    if isinstance(value, str) and not re.fullmatch(r"(?a)[A-Za-z/][\w./-]*", value):
        return quoted(value)
    return keys.as_text(value)
