"""A folder's name, from a pattern such as `o/${rule.name}`. Hydra never sees our keys, so it cannot fill them in."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from perceptron_lab import keys
from perceptron_lab.config.composer import Composer, as_dict, clear_errors, literal
from perceptron_lab.config.grammar import as_typed, is_link
from perceptron_lab.sweeps.spec import Spec

LISTED_VALUES = 6  # of a longer axis, only the ends are named


def folder_named(
    pattern: str,
    composer: Composer,
    spec: Spec,
    typed: Mapping[str, Any],
    job: int = 0,
    clock: DictConfig | None = None,
) -> str:
    """`typed` has the user's own keys. Folders that share a `clock` get the same time for `${now:...}`."""
    clock = composer.config if clock is None else clock
    config = copy.deepcopy(composer.config)
    OmegaConf.set_struct(config, False)
    with clear_errors():
        _put_values(config, spec, typed)
        config.hydra.job.override_dirname = literal(_override_dirname(composer, typed))
        config.hydra.job.num = job
        config.hydra.job.id = str(job)
        for node, key in ((config.hydra.run, "dir"), (config.hydra.sweep, "dir"), (config.hydra.sweep, "subdir")):
            text = str(as_dict(node)[key])
            node[key] = text.replace("${hydra:", "${hydra.")  # that resolver works only inside `hydra.main`
        config.folder = pattern
        OmegaConf.copy_cache(clock, config)
        name = str(config.folder)
    OmegaConf.copy_cache(config, clock)
    return name


def _put_values(config: DictConfig, spec: Spec, typed: Mapping[str, Any]) -> None:
    values: dict[str, Sequence[Any]] = {}
    for block in spec.blocks:
        for key, own in block.items():
            known = values.get(key, own)
            values[key] = known if known is own or known == own else [*known, *own]
    for key, text in typed.items():
        if isinstance(text, str) and key not in (*keys.GROUPS, "experiment") and not is_link(key, text):
            values[key] = as_typed(key, text)
    for group in keys.GROUPS:
        config[group] = {}
        config.hydra.runtime.choices[group] = _value_for_a_name(values.pop(group))
    for key, own in values.items():
        OmegaConf.update(config, key, _value_for_a_name(own))


def _value_for_a_name(values: Sequence[Any]) -> Any:
    if not isinstance(values, range):
        values = list({repr(value): value for value in values}.values())
    if values[LISTED_VALUES:]:
        return literal(f"{keys.as_text(values[0])}..{keys.as_text(values[-1])}")
    if values[1:] or isinstance(values[0], str | list):
        return literal(",".join(map(keys.as_text, values)))
    return values[0]


def _override_dirname(composer: Composer, typed: Mapping[str, Any]) -> str:
    """The user's keys, sorted and joined as `hydra.job.config.override_dirname` says."""
    style = composer.config.hydra.job.config.override_dirname
    texts = {}
    for key, value in typed.items():
        texts[key] = value if isinstance(value, str) else _value_for_a_name(as_typed(key, value))
    words = sorted(f"{key}={keys.as_text(text)}" for key, text in texts.items() if key not in style.exclude_keys)
    return style.item_sep.join(words).replace("=", style.kv_sep)
