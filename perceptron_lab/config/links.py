"""Keys that follow other keys, by `${...}`."""

import itertools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError, InterpolationToMissingValueError

from perceptron_lab.config.composer import literal
from perceptron_lab.config.grammar import axis
from perceptron_lab.configuration import GROUPS, MACHINE_KEYS
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.keys import Key
from perceptron_lab.sweeps.spec import SpecBlock, length
from perceptron_lab.sweeps.subgrids import MOST_SUBGRIDS

UNKNOWN = "???"  # OmegaConf's mark of a missing value


def _of_numbers(function: Callable[[float, float], float]) -> Callable[[Any, Any], float]:
    return lambda a, b: function(float(a), float(b))


for _name, _function in {"mul": operator.mul, "div": operator.truediv, "pow": math.pow}.items():
    if not OmegaConf.has_resolver(_name):
        OmegaConf.register_new_resolver(_name, _of_numbers(_function))


def follow_links(
    unlinked: SpecBlock, links: Mapping[str, str], lookups: Mapping[str, Any], keys: Mapping[str, Key]
) -> tuple[list[SpecBlock], list[str]]:
    """Return a block for each combination of the swept keys that the links refer to, and those leading keys.

    `lookups` is the config's `vars`. `keys` are those of the chosen options.
    """
    tree = _tree_of(unlinked, links, lookups)
    leading = _leading_keys(tree, unlinked, links)
    blocks: list[SpecBlock] = []
    for values in itertools.product(*(unlinked[name] for name in leading)):
        block = dict(unlinked)
        for name, value in zip(leading, values, strict=True):
            OmegaConf.update(tree, name, literal(value))
            block[name] = [value]
        for name in links:
            block[name] = axis(name, _resolved(tree, name, links), key=keys.get(name))
        blocks.append(block)
    return blocks, leading


def _tree_of(unlinked: SpecBlock, links: Mapping[str, str], lookups: Mapping[str, Any]) -> DictConfig:
    """Return a config that has the links, and the first value of every other key."""
    tree = OmegaConf.create({"vars": dict(lookups)})
    for name, values in unlinked.items():
        if name not in GROUPS:
            OmegaConf.update(tree, name, literal(values[0]))
    for name, text in links.items():
        if name not in GROUPS:
            OmegaConf.update(tree, name, text)
    return tree


def _leading_keys(tree: DictConfig, unlinked: SpecBlock, links: Mapping[str, str]) -> list[str]:
    if any(unlinked.get("dataset.load", ())) and _is_referred_to(tree, "dataset.samples", links, 0):
        raise InputError(
            "dataset.load takes the place of dataset.samples, so ${...} must refer to it and the features."
        )
    swept = [name for name, values in unlinked.items() if length(values) > 1]
    leading = [name for name in swept if _is_referred_to(tree, name, links, unlinked[name][0])]
    fixed = {*leading, *links} & {"seed", *MACHINE_KEYS}
    if leading and fixed:
        raise InputError(f"{min(fixed)} is the same for every setting, so ${{...}} cannot link it with a swept key.")
    if math.prod(length(unlinked[name]) for name in leading) > MOST_SUBGRIDS:
        raise InputError(f"${{...}} may refer to {MOST_SUBGRIDS:,} combinations of swept values, and no more.")
    return leading


def _is_referred_to(tree: DictConfig, name: str, links: Mapping[str, str], value: Any) -> bool:
    """Return whether any link needs this key, by hiding it. Afterwards it has this value."""
    OmegaConf.update(tree, name, UNKNOWN)
    try:
        for link in links:
            _resolved(tree, link, links)
    except InterpolationToMissingValueError:
        return True
    finally:
        OmegaConf.update(tree, name, literal(value))
    return False


def _resolved(tree: DictConfig, name: str, links: Mapping[str, str]) -> Any:
    try:
        value = OmegaConf.select(tree, name, throw_on_missing=True)
    except InterpolationToMissingValueError:
        raise
    except InterpolationResolutionError as error:
        is_circular = "recursi" in str(error).lower()
        cause = "it refers to itself, perhaps through other keys" if is_circular else first_line(error)
        raise InputError(f"{name}={links[name]} has no value: {cause.rstrip('.')}.") from None
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
