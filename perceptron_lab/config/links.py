"""Keys that follow other keys, by `${...}`."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError, InterpolationToMissingValueError

from perceptron_lab import keys
from perceptron_lab.config.composer import literal
from perceptron_lab.config.grammar import axis
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.sweeps.spec import SpecBlock, length
from perceptron_lab.sweeps.subgrids import MOST_SUBGRIDS

UNKNOWN = "???"


def _of_numbers(function: Callable[[float, float], float]) -> Callable[[Any, Any], float]:
    return lambda a, b: function(float(a), float(b))


for _name, _function in {"mul": operator.mul, "div": operator.truediv, "pow": math.pow}.items():
    if not OmegaConf.has_resolver(_name):
        OmegaConf.register_new_resolver(_name, _of_numbers(_function))


def followed(
    plain: SpecBlock, links: Mapping[str, str], tables: Mapping[str, Any]
) -> Iterator[tuple[SpecBlock, list[str]]]:
    """A block for each combination of the swept keys that links refer to, and those keys. `tables` is `vars`."""
    tree = OmegaConf.create({"vars": dict(tables)})
    for key in {**plain, **links}.keys() - set(keys.GROUPS):
        OmegaConf.update(tree, key, links[key] if key in links else literal(plain[key][0]))
    if any(plain.get("dataset.load", ())) and _is_referred_to(tree, "dataset.samples", links, 0):
        raise InputError(
            "dataset.load takes the place of dataset.samples, so ${...} must refer to it and the features."
        )
    swept = [key for key, values in plain.items() if values[1:]]
    sources = [key for key in swept if _is_referred_to(tree, key, links, plain[key][0])]
    if sources and (fixed := {*sources, *links} & {"seed", *keys.MACHINE_KEYS}):
        raise InputError(f"{min(fixed)} is the same for every setting, so ${{...}} cannot link it with a swept key.")
    if math.prod(length(plain[key]) for key in sources) > MOST_SUBGRIDS:
        raise InputError(f"${{...}} may refer to {MOST_SUBGRIDS:,} combinations of swept values, and no more.")
    for values in itertools.product(*(plain[key] for key in sources)):
        for key, value in zip(sources, values, strict=True):
            OmegaConf.update(tree, key, literal(value))
        chosen: dict[str, Sequence[Any]] = {key: [value] for key, value in zip(sources, values, strict=True)}
        yield {**plain, **chosen, **{key: axis(key, _resolved(tree, key, links)) for key in links}}, sources


def _resolved(tree: DictConfig, key: str, links: Mapping[str, str]) -> Any:
    try:
        value = OmegaConf.select(tree, key, throw_on_missing=True)
    except InterpolationToMissingValueError:
        raise
    except InterpolationResolutionError as error:
        cause = "it refers to itself, perhaps through other keys" if "ecursi" in str(error) else first_line(error)
        raise InputError(f"{key}={links[key]} has no value: {cause.rstrip('.')}.") from None
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value


def _is_referred_to(tree: DictConfig, key: str, links: Mapping[str, str], value: Any) -> bool:
    OmegaConf.update(tree, key, UNKNOWN)
    try:
        for link in links:
            _resolved(tree, link, links)
    except InterpolationToMissingValueError:
        return True
    finally:
        OmegaConf.update(tree, key, literal(value))
    return False
