"""A folder's name, from a pattern such as `o/${rule.name}`. Hydra never sees our keys, so it cannot fill them in."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from perceptron_lab.config.composer import Composer, as_dict, clear_errors, literal
from perceptron_lab.config.grammar import as_typed, is_link
from perceptron_lab.configuration import GROUPS
from perceptron_lab.keys import as_text
from perceptron_lab.sweeps.spec import Spec, distinct, length

LISTED_VALUES = 6  # of a longer axis, only the ends are named


def folder_named(
    pattern: str,
    composer: Composer,
    spec: Spec,
    typed: Mapping[str, Any],
    job: int = 0,
    clock: DictConfig | None = None,
) -> str:
    """Fill in a pattern. `typed` has the user's own keys. Folders that share a `clock` get one time for `${now:}`."""
    clock = composer.config if clock is None else clock
    config = copy.deepcopy(composer.config)
    OmegaConf.set_struct(config, False)
    with clear_errors():
        _put_values(config, spec, typed)
        _put_job(config, job, _override_dirname(composer, typed))
        config.folder = pattern
        OmegaConf.copy_cache(clock, config)
        name = str(config.folder)
    OmegaConf.copy_cache(config, clock)
    return name


def _put_values(config: DictConfig, spec: Spec, typed: Mapping[str, Any]) -> None:
    """Give each key the text that stands for its values. The user's own keys stand as they were typed."""
    axes = _values_in_all_blocks(spec)
    for key, text in typed.items():
        if isinstance(text, str) and key not in (*GROUPS, "experiment") and not is_link(key, text):
            axes[key] = as_typed(key, text)
    for group in GROUPS:
        config[group] = {}
        config.hydra.runtime.choices[group] = _value_for_a_name(axes.pop(group))
    for key, values in axes.items():
        OmegaConf.update(config, key, _value_for_a_name(values))


def _values_in_all_blocks(spec: Spec) -> dict[str, Sequence[Any]]:
    """Return each key's values. An axis that the blocks share is never listed, as a range of seeds may be huge."""
    axes: dict[str, Sequence[Any]] = {}
    for block in spec.blocks:
        for key, values in block.items():
            so_far = axes.setdefault(key, values)
            if so_far is not values and so_far != values:
                axes[key] = [*so_far, *values]
    return axes


def _put_job(config: DictConfig, job: int, override_dirname: str) -> None:
    """Set what `hydra.main` would have set for a job."""
    config.hydra.job.override_dirname = literal(override_dirname)
    config.hydra.job.num = job
    config.hydra.job.id = str(job)
    for node, key in ((config.hydra.run, "dir"), (config.hydra.sweep, "dir"), (config.hydra.sweep, "subdir")):
        text = str(as_dict(node)[key])
        node[key] = text.replace("${hydra:", "${hydra.")  # that resolver works only inside `hydra.main`


def _value_for_a_name(values: Sequence[Any]) -> Any:
    if not isinstance(values, range):
        values = distinct(values)
    if length(values) > LISTED_VALUES:
        return literal(f"{as_text(values[0])}..{as_text(values[-1])}")
    if len(values) > 1 or isinstance(values[0], str | list):
        return literal(",".join(map(as_text, values)))
    return values[0]


def _override_dirname(composer: Composer, typed: Mapping[str, Any]) -> str:
    """Return the user's keys, sorted and joined as `hydra.job.config.override_dirname` says."""
    style = composer.config.hydra.job.config.override_dirname
    words = []
    for key, value in typed.items():
        if key not in style.exclude_keys:
            shown = value if isinstance(value, str) else _value_for_a_name(as_typed(key, value))
            words.append(f"{key}={as_text(shown)}")
    return style.item_sep.join(sorted(words)).replace("=", style.kv_sep)
