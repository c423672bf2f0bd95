"""`Learner`, the record of the keys that describe a perceptron, and its formulas as graphs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from perceptron_lab import registry
from perceptron_lab.errors import InputError, first_line
from perceptron_lab.formulas import Array, Formula, Namespace, apply, inputs
from perceptron_lab.keys import Number, OneOf, OrNone, flag, key, keys_of, whole
from perceptron_lab.learning import stopping
from perceptron_lab.learning.graph import FUNCTIONS, Graph, trace
from perceptron_lab.learning.keeping import KEEPERS, Keeper
from perceptron_lab.learning.losses import LOSSES, Loss
from perceptron_lab.learning.optimizers import OPTIMIZERS, sgd
from perceptron_lab.learning.parts import MARGIN, TIE
from perceptron_lab.learning.penalties import PENALTIES
from perceptron_lab.learning.rules import OUTPUTS, RULES
from perceptron_lab.learning.schedules import SCHEDULES
from perceptron_lab.learning.starts import STARTS
from perceptron_lab.learning.stopping import STOP_TESTS
from perceptron_lab.learning.visiting import ORDERS
from perceptron_lab.registry import Part, Registry
from perceptron_lab.task import Task

type Quantities = Mapping[str, Array]

LEARNER_GROUPS = {group.group: group for group in (RULES, OPTIMIZERS, PENALTIES, STARTS, SCHEDULES)}
PLAIN_STEP = trace(partial(apply, sgd), OPTIMIZERS.given)


def default_part(group: Registry) -> Any:
    """Make a dataclass's field hold an option of this group."""
    return field(default_factory=lambda: group.part(group.default))


@dataclass(frozen=True, kw_only=True)
class Learner:
    """How some perceptrons that train side by side learn. `suited_to` settles what is left to the data.

    Of a key that each of them may have its own value of, such as `lr`, this holds only the first one's.
    """

    rule: Part = default_part(RULES)
    optimizer: Part = default_part(OPTIMIZERS)
    penalty: Part = default_part(PENALTIES)
    init: Part = default_part(STARTS)
    schedule: Part = default_part(SCHEDULES)

    lr: float = key(0.1, Number(1e-150), "The learning rate.", is_per_model=True)
    seed: int = key(0, whole(0, 2**63 - 1), "Decides all that is random: start, order and data.", is_per_model=True)
    max_epochs: int = key(1000, whole(1, 1e12), "The most passes over the training samples.")
    max_steps: int | None = key(None, whole(1, 1e15, None), "The most steps; it may end a run inside an epoch.")
    max_updates: int | None = key(None, whole(1, 1e15, None), "The most updates, which are samples whose g is not 0.")
    fit_bias: bool = key(True, flag, "Whether the score has a bias.")
    order: str = key("shuffled", OneOf(*ORDERS), "The order of the samples.")
    stop: str = key("auto", OneOf("auto", *STOP_TESTS), "The test that ends a run as converged.")
    tol: float = key(1e-3, Number(0), "The tolerance of a stop test that has one.", is_per_model=True)
    hold: int | str = key(
        "auto",
        whole(1, 1e12, "auto"),
        "Epochs in a row that must pass the stop test; auto leaves it to the test.",
    )
    patience: int = key(5, whole(1, 1e12), "For stop=patience: the epochs without a better validation error.")
    divergence: float = key(1e12, Number(1), "A run has diverged when its loss has grown by this factor.")
    batch_size: int | str = key(1, whole(1, 1e12, "full"), "The samples in a step: a count, or full.")
    reduction: str = key("mean", OneOf("mean", "sum"), "How a batch's directions are joined.")
    last_batch: str = key(
        "equal", OneOf("equal", "own_mean"), "Whether a short batch is divided by batch_size, or by its own size."
    )
    keep: str = key("last", OneOf(*KEEPERS), "The weights that a run ends with.")
    pocket_every: str = key("epoch", OneOf("epoch", "update"), "How often keep=pocket compares weights.")
    class_weight: str | None = key(None, OrNone(OneOf("balanced"), "none"), "Makes each class weigh the same.")
    history_every: int | str = key(
        "epoch", whole(1, 1e15, "epoch", "log"), "How often a learning curve has a point: epoch, log, or in steps."
    )
    dtype: str = key("float64", OneOf("float64", "float32"), "The precision of training.")

    @staticmethod
    def plain_keys() -> list[str]:
        """Return the names of the keys outside any group that models side by side share."""
        return [name for name, key in keys_of(Learner).items() if not key.is_per_model]

    def loss_and_stop(self, classes: int, is_fresh: bool = False) -> tuple[str, str]:
        """Return the names of the loss and the stop test, on data with this many classes (0 for regression)."""
        loss = self.rule.loss or ("squared" if Task(classes).is_regression else "zero_one")
        if self.stop != "auto":
            return loss, self.stop
        if is_fresh or not self.knows_least(LOSSES[loss]):
            return loss, "never"
        usual_stop = "loss_gap" if LOSSES[loss].is_descended else "clean_epoch"
        return loss, self.rule.stop or usual_stop

    def suited_to(self, classes: int, is_fresh: bool = False, **changes: Any) -> Self:
        """Return it with these changes, and with its loss and stop test settled for the data."""
        changed = replace(self, **changes)
        loss, stop = changed.loss_and_stop(classes, is_fresh)
        return replace(changed, rule=self.rule.with_values({"loss": loss}), stop=stop)

    @property
    def loss(self) -> Loss:
        return LOSSES[self.rule.loss or "squared"]

    def knows_least(self, loss: Loss) -> bool:
        """Return whether the least value of this loss is still known under the penalty."""
        return self.penalty.traits.is_none or (self.penalty.traits.is_quadratic and loss.is_quadratic)

    @property
    def is_ridge(self) -> bool:
        """Whether it is ridge regression, the one penalized loss whose least value is solved for."""
        return self.penalty.traits.is_quadratic and self.loss.is_quadratic

    @property
    def numbers(self) -> list[str]:
        """The keys that are inputs of its graphs, because each model has its own value of them."""
        names = []
        for part in (self.rule, self.optimizer, self.penalty):
            names += [f"{part.option.group}.{name}" for name in part.values if part.key(name).is_per_model]
        return sorted(names)

    @property
    def epochs_to_hold(self) -> int:
        return stopping.epochs_to_hold(self.stop, self.hold, self.patience)

    @cached_property
    def is_plain(self) -> bool:
        """Whether a step is w += lr g x. Then weights are held in units of the rate, and data may stay sparse."""
        return self.optimizer.has_function and self.penalty.has_function and self.step_graph() == PLAIN_STEP

    @property
    def keeper(self) -> Keeper:
        return KEEPERS[self.keep]

    @property
    def validates(self) -> bool:
        """Whether training looks at the validation rows."""
        return self.keeper.asks_for("validation_cost") or self.stops_by_validation

    @property
    def stops_by_validation(self) -> bool:
        return stopping.asks_for(self.stop, "validation_cost", "least_validation_cost")

    @property
    def has_goal(self) -> bool:
        """Whether its stop test measures against the least loss."""
        return stopping.asks_for(self.stop, "goal")

    def batch_of(self, samples: int) -> int:
        """Return the size of a batch, on a training set of this size."""
        return samples if isinstance(self.batch_size, str) else min(self.batch_size, samples)

    def steps_per_epoch(self, samples: int) -> int:
        return -(-samples // self.batch_of(samples))

    def factors(self, first: int, last: int, samples: int, extra_steps: int = 0) -> np.ndarray:
        """Return the schedule's factors for epochs first to last: [epoch, step], or [epoch, 1] if it ignores steps."""
        epoch = np.arange(first, last, dtype=float)[:, None]
        times = {"epoch": epoch}
        if "step" in inputs(self.schedule.function):
            steps = self.steps_per_epoch(samples)
            times["step"] = epoch * steps + extra_steps + np.arange(steps)
        factors = registry.call(self.schedule, np, times)
        if self.schedule.is_own:
            factors = _checked_factors(self.schedule, factors, times.get("step", epoch).shape)
        return np.ones_like(epoch) * factors

    def rule_graph(self, weighted: bool = False) -> Graph:
        return self._graph_of_a_sample(self.rule.function, weighted)

    def loss_graph(self, weighted: bool = False) -> Graph:
        return self._graph_of_a_sample(self.loss.formula, weighted)

    def output_graph(self) -> Graph:
        return self._graph_of_a_sample(OUTPUTS[self.rule.tie or TIE.default], weighted=False)

    def state_names(self) -> list[str]:
        """Return the names of the optimizer's state: all that it asks for that is neither given nor a key."""
        asked = inputs(self.optimizer.function)
        return [name for name in asked if name not in OPTIMIZERS.given and name not in self.optimizer.values]

    def step_graph(self) -> Graph:
        """Return the graph of the penalty around the optimizer. Its outputs are `weight`, then the state."""
        states = self.state_names()
        penalty = self.penalty.function

        def step(xp: Namespace, known: Quantities) -> dict[str, Array]:
            optimized: dict[str, Array] = {}

            def optimize(direction: Array) -> Array:
                with _blamed_on(self.optimizer):
                    optimized.update(self._optimized(xp, {**known, "direction": direction}, states))
                return optimized["weight"]

            weight = apply(penalty, xp, {**known, **self._penalty_values(xp, known), "optimize": optimize})
            if not optimized:
                raise TypeError("it must call optimize")
            return {"weight": weight} | {name: optimized[name] for name in states}

        with _blamed_on(self.penalty if self.penalty.is_own else self.optimizer):
            return self._traced(step, [*OPTIMIZERS.given, *states])

    def _optimized(self, xp: Namespace, known: Quantities, states: list[str]) -> dict[str, Array]:
        result = dict(apply(self.optimizer.function, xp, {**known, **_values_of(self.optimizer, known)}))
        if result.keys() != {"weight", *states}:
            raise TypeError(f"it must return a dict of {', '.join(['weight', *states])}")
        return result

    def _penalty_values(self, xp: Namespace, known: Quantities) -> dict[str, Any]:
        """Return the penalty's values, with each number 0 for the bias."""
        values = _values_of(self.penalty, known)
        for name, value in values.items():
            if not isinstance(value, bool):
                values[name] = xp.where(known["is_bias"], 0.0, value)
        return values

    def _graph_of_a_sample(self, formula: Formula, weighted: bool) -> Graph:
        def value(xp: Namespace, known: Quantities) -> Array:
            result = apply(formula, xp, {"margin": MARGIN.default, **known, **_values_of(self.rule, known)})
            return result * known["sample_weight"] if weighted else result

        with _blamed_on(self.rule):
            graph = self._traced(value, [*RULES.given, "sample_weight"])
            if graph.sums or "value" not in graph.outputs:
                raise TypeError("it must return g, from one sample alone")
        return graph

    def _traced(self, formula: Callable[..., Any], names: list[str]) -> Graph:
        return trace(formula, [*names, *self.numbers], truths=["is_bias"])


def _values_of(part: Part, known: Quantities) -> dict[str, Any]:
    """Return a part's values while it is traced: an input of the graph for each number, and a switch as it is."""
    group = part.option.group
    return {name: known.get(f"{group}.{name}", value) for name, value in part.values.items()}


@contextmanager
def _blamed_on(part: Part) -> Iterator[None]:
    """Turn whatever goes wrong in tracing into one error that names this part."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the user's own function may raise anything
        cause = f"it asks for `{error.args[0]}`" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"The {part.option.group} {part.name} cannot be compiled ({cause}). It takes xp first, and may ask for "
            f"{', '.join(part.registry.given)}, and for numbers of its own that have a default. It may use "
            f"arithmetic, comparisons and xp.{', '.join(FUNCTIONS)}, but no `if`."
        ) from error


def _checked_factors(schedule: Part, result: Any, shape: tuple[int, ...]) -> np.ndarray:
    factors = registry.as_finite_array(schedule, "factors", result)
    if factors.ndim and factors.shape not in (shape, (shape[0], 1)):
        registry.refuse(schedule, f"must give a factor for each epoch or step, of shape {shape}, not {factors.shape}")
    if (factors < 0).any():
        registry.refuse(schedule, f"gives a negative factor, {factors.min():g}")
    return np.broadcast_to(factors, shape)
