"""All that the perceptrons of a batch share, in one record, and its formulas as graphs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from perceptron_lab import keys
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.formulas import Array, Formula, Namespace, apply, inputs
from perceptron_lab.learning import rules, stopping
from perceptron_lab.learning.graph import FUNCTIONS, Graph, trace
from perceptron_lab.learning.losses import LOSSES, Loss
from perceptron_lab.learning.parts import GIVEN, MODULES, OF_A_STEP, Part

PLAIN_STEP = trace(lambda xp, own: {"weight": own["weight"] + own["rate"] * own["direction"]}, OF_A_STEP)


def loss_and_stop(config: Mapping[str, Any], classes: int) -> tuple[str, str]:
    """Their names, from the keys alone, for data with this many classes (0 for regression)."""
    loss = config.get("rule.loss") or ("zero_one" if classes else "squared")
    usual = config.get("rule.stop") or ("loss_gap" if LOSSES[loss].is_descended else "clean_epoch")
    has_no_goal = config.get("dataset.fresh") or (
        config["penalty.name"] != "none" and not is_ridge(config["penalty.name"], loss)
    )
    return loss, config["stop"] if config["stop"] != "auto" else "never" if has_no_goal else usual


def is_ridge(penalty: str, loss: str) -> bool:
    """The one penalized loss whose least value is solved for."""
    return penalty == "l2" and LOSSES[loss].is_quadratic


@dataclass(frozen=True)
class Learner:
    """configs/config.yaml explains the keys. `suited_to` settles those that are left to the data."""

    rule: Part
    optimizer: Part
    penalty: Part
    schedule: Part
    stop: str
    hold: int | str
    patience: int
    order: str
    batch_size: int | str
    reduction: str
    last_batch: str
    keep: str
    pocket_every: str
    class_weight: str | None
    fit_bias: bool
    dtype: str
    max_epochs: int
    max_steps: int | None
    max_updates: int | None
    history_every: int | str
    divergence: float

    @classmethod
    def plain_keys(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.name not in MODULES]

    def config(self) -> dict[str, Any]:
        """Under a sweep's keys."""
        parts = {f"{g}.{key}": value for g in MODULES for key, value in getattr(self, g).to_config().items()}
        return {key: getattr(self, key) for key in self.plain_keys()} | parts

    def suited_to(self, classes: int, is_fresh: bool = False, **changes: Any) -> "Learner":
        loss, stop = loss_and_stop(self.config() | {"dataset.fresh": is_fresh} | changes, classes)
        rule = Part(self.rule.name, self.rule.function, {**self.rule.options, "loss": loss}, is_own=self.rule.is_own)
        return replace(replace(self, **changes), rule=rule, stop=stop)

    @property
    def loss(self) -> Loss:
        return LOSSES[self.rule.options["loss"] or "squared"]

    @property
    def numbers(self) -> list[str]:
        """The keys of its parts of which each model has its own value."""
        return sorted(key for key, value in self.config().items() if keys.is_own_number(key, value))

    @property
    def epochs_to_hold(self) -> int:
        return stopping.epochs_to_hold(self.stop, self.hold, self.patience)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a step is w += lr g x. Then weights are held in units of the rate, and data may stay sparse."""
        return bool(self.optimizer.function and self.penalty.function) and self.step_graph() == PLAIN_STEP

    @property
    def validates(self) -> bool:
        return self.keep == "best_validation" or self.stop == "patience"

    def batch_of(self, samples: int) -> int:
        return samples if isinstance(self.batch_size, str) else min(self.batch_size, samples)

    def steps_per_epoch(self, samples: int) -> int:
        return -(-samples // self.batch_of(samples))

    def factors(self, first: int, last: int, samples: int, extra_steps: int = 0) -> np.ndarray:
        """The schedule's factors for epochs first to last: [epoch, step], or [epoch, 1] if steps do not matter."""
        schedule, steps = self.schedule.formula("schedule"), self.steps_per_epoch(samples)
        epoch = np.arange(first, last, dtype=float)[:, None]
        step = epoch * steps + extra_steps + np.arange(steps) if "step" in inputs(schedule) else None
        return np.ones_like(epoch) * apply(schedule, np, {**self.schedule.options, "epoch": epoch, "step": step})

    def rule_graph(self, weighted: bool = False) -> Graph:
        return self._of_a_sample(self.rule.formula("rule"), weighted)

    def loss_graph(self, weighted: bool = False) -> Graph:
        return self._of_a_sample(self.loss.formula, weighted)

    def output_graph(self) -> Graph:
        return self._of_a_sample(getattr(rules, f"tie_{self.rule.options['tie']}"), False)

    def stop_graph(self) -> Graph:
        test = getattr(stopping, self.stop)
        return trace(lambda xp, known: apply(test, xp, known), inputs(test), whole=True)

    def _of_a_sample(self, formula: Formula, weighted: bool) -> Graph:
        def value(xp: Namespace, known: Mapping[str, Array]) -> Array:
            result = apply(formula, xp, {"margin": 1.0, **known, **self._own("rule", known)})
            return result * known["sample_weight"] if weighted else result

        return self._traced("rule", value, [*GIVEN["rule"], "sample_weight"])

    def state_names(self) -> list[str]:
        asked = inputs(self.optimizer.formula("optimizer"))
        return [name for name in asked if name not in (*OF_A_STEP, *self.optimizer.options)]

    def step_graph(self) -> Graph:
        """The penalty around the optimizer. Its outputs are `weight`, then the state."""
        states = self.state_names()

        def step(xp: Namespace, known: Mapping[str, Array]) -> dict[str, Array]:
            result = {}

            def optimize(direction: Array) -> Array:
                own = {**known, **self._own("optimizer", known), "direction": direction}
                result.update(apply(self.optimizer.formula("optimizer"), xp, own))
                if result.keys() != {"weight", *states}:
                    raise TypeError(f"it must return a dict of {', '.join(['weight', *states])}")
                return result["weight"]

            numbers = {
                name: xp.where(known["is_bias"], 0.0, each) for name, each in self._own("penalty", known).items()
            }
            weight = apply(self.penalty.formula("penalty"), xp, {**known, **numbers, "optimize": optimize})
            return {"weight": weight} | {name: result[name] for name in states}

        return self._traced("optimizer", step, [*OF_A_STEP, *states])

    def _own(self, group: str, known: Mapping[str, Array]) -> dict[str, Any]:
        """A part's parameters: an input for each number, and the value itself for a switch."""
        options = getattr(self, group).options.items()
        return {name: known.get(f"{group}.{name}", value) for name, value in options if name not in GIVEN[group]}

    def _traced(self, group: str, formula: Callable[..., Any], names: list[str]) -> Graph:
        part = getattr(self, group)
        try:
            graph = trace(formula, [*names, *self.numbers], truths=["is_bias"])
            if group == "rule" and (graph.sums or "value" not in graph.outputs):
                raise TypeError("it must return g, from one sample alone")
        except InputError:
            raise
        except Exception as error:  # the user's own function may raise anything
            cause = f"it asks for `{error.args[0]}`" if isinstance(error, KeyError) else first_line(error)
            raise InputError(
                f"The {group} {part.name} cannot be compiled ({cause}). It takes xp first, and may ask for "
                f"{', '.join(GIVEN[group])}, and for numbers of its own that have a default. It may use arithmetic, "
                f"comparisons and xp.{', '.join(FUNCTIONS)}, but no `if`."
            ) from error
        return graph
