"""The choices that all perceptrons of a batch share."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from perceptron_lab import catalog, keys, rules, schedules, stopping
from perceptron_lab.backends.contract import Method, Scoring
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import FUNCTIONS, Formula, apply, inputs, rehearse

RULE_INPUTS = ("score", "target", "output", "rate", "norm")
LOSSES_FOR_CLASSES = ("zero_one", "hinge", "log")
MOST_SOLVER_WORK = 1e13  # samples x features x the lesser of the two, for each problem that is solved
LARGEST_DATA = {"float32": 1e15, "float64": 1e140}


def loss_and_stop(loss: str | None, stop: str | None, classes: int) -> tuple[str, str]:
    """Each as a rule names it, or else as suits data with this many classes (0 for regression)."""
    loss = loss or ("zero_one" if classes else "squared")
    return loss, stop or ("clean_epoch" if loss in ("zero_one", "hinge") else "loss_gap")


@dataclass(frozen=True)
class Rule:
    """A rule function, with the loss that reports on it and the stop test that suits it.

    `loss` is zero_one, squared, absolute, hinge or log; left out, it is zero_one for classes and squared for
    regression. `options` holds each number that the function or the loss asks for, such as `margin`.
    """

    function: Formula
    loss: str | None = None
    stop: str | None = None
    tie: str = "negative"
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key, value in self.to_config(with_numbers=False).items():
            keys.checked(f"rule.{key}", value)

    @classmethod
    def of(cls, rule: "str | Formula | Rule") -> "Rule":
        """A built-in rule by its name or its function, or the user's own function."""
        if isinstance(rule, Rule):
            return rule
        if isinstance(rule, str):
            return cls.from_config(catalog.defaults("rule", rule))
        if not callable(rule):
            raise InputError(f"rule={rule!r} is neither the name of a rule nor a function.")
        return cls.of(rule.__name__) if inspect.getmodule(rule) is rules else cls(rule)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], function: Formula | None = None) -> "Rule":
        """From the keys of a file in configs/rule/, whose `name` is that of a function in rules.py."""
        options = dict(config)
        name = options.pop("name")
        if not (function := function or getattr(rules, name, None)):
            raise InputError(
                f"rules.py has no function called {name}. A rule from Python must be passed again, as rule=..."
            )
        named = {key: options.pop(key) for key in ("loss", "stop", "tie") if key in options}
        return cls(function, **named, options=options)

    def to_config(self, with_numbers: bool = True) -> dict[str, Any]:
        named = {"name": self.name, "loss": self.loss, "stop": self.stop, "tie": self.tie}
        return {key: value for key, value in named.items() if value} | (self.numbers() if with_numbers else {})

    def suited_to(self, classes: int) -> "Rule":
        loss, stop = loss_and_stop(self.loss, self.stop, classes)
        return replace(self, loss=loss, stop=stop)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "custom").replace("<lambda>", "custom")

    @property
    def loss_function(self) -> Formula:
        return getattr(rules, f"{self.loss or 'squared'}_loss")

    @property
    def needs_classes(self) -> bool:
        return self.loss in LOSSES_FOR_CLASSES

    def numbers(self) -> dict[str, Any]:
        """Each number that the function or the loss asks for, with its value."""
        parameters = inspect.signature(self.function).parameters
        given = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        values = {"margin": 1.0, **given, **self.options}
        wanted = sorted({*inputs(self.function), *inputs(self.loss_function)} - {*RULE_INPUTS})
        for name in wanted:
            if name not in values:
                raise InputError(
                    f"The rule {self.name} asks for `{name}`, which has no value. After xp, a rule may ask for "
                    f"{', '.join(RULE_INPUTS)}, and for numbers of its own that have a default."
                )
        return {name: values[name] for name in wanted}

    def check(self) -> None:
        """Refuse a function that no kernel could run, before any work."""
        self.numbers()
        try:
            rehearse(self.function)
        except Exception as error:
            raise InputError(
                f"The rule {self.name} cannot be compiled ({error}). A rule takes xp first, as in "
                f"rule(xp, score, target). It may use arithmetic, comparisons and xp.{', '.join(FUNCTIONS)}, "
                "but no `if`."
            ) from error


@dataclass(frozen=True)
class Recipe:
    rule: Rule
    stop: str = "auto"
    order: str = "shuffled"
    schedule: Mapping[str, Any] = field(default_factory=lambda: {"name": "constant"})
    batch_size: int | str = 1
    reduction: str = "mean"
    keep: str = "last"
    fit_bias: bool = True
    dtype: str = "float64"
    max_epochs: int = 1000
    divergence: float = 1e12
    hold: int | str = "auto"
    last_batch: str = "equal"

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(keys.VERSION_1_MEANINGS | saved)  # for a module that `torch.save` kept

    @property
    def stop_name(self) -> str:
        return str(self.rule.stop) if self.stop == "auto" else self.stop

    @property
    def epochs_to_hold(self) -> int:
        return stopping.epochs_to_hold(self.stop_name, self.hold)

    def batch_of(self, samples: int) -> int:
        return samples if isinstance(self.batch_size, str) else min(self.batch_size, samples)

    def steps_per_epoch(self, samples: int) -> int:
        return -(-samples // self.batch_of(samples))

    def factors(self, first: int, last: int, samples: int, extra_steps: int = 0) -> np.ndarray:
        """The schedule's factors for epochs first to last: [epoch, step], or [epoch, 1] if steps do not matter."""
        schedule = getattr(schedules, self.schedule["name"])
        epoch = np.arange(first, last, dtype=float)[:, None]
        steps = self.steps_per_epoch(samples)
        step = epoch * steps + extra_steps + np.arange(steps) if "step" in inputs(schedule) else None
        return np.ones_like(epoch) * apply(schedule, np, {**self.schedule, "epoch": epoch, "step": step})

    def check_suits(self, classes: int) -> None:
        """Refuse what makes no sense for data with this many classes (0 for regression)."""
        if not classes and self.rule.needs_classes:
            raise InputError(
                f"rule={self.rule.name} needs class labels, but these targets are continuous. "
                "Use rule=delta or rule=l1."
            )
        if not classes and self.stop_name == "separated":
            raise InputError("stop=separated needs class labels, but these targets are continuous.")

    def check_solvable(self, samples: int, features: int, heads: int) -> None:
        solved = {"zero_one": 0, "squared": 1}.get(str(self.rule.loss), heads) * (self.stop_name == "loss_gap")
        if solved * samples * features * min(samples, features) > MOST_SOLVER_WORK:
            raise InputError(
                f"stop=loss_gap needs the least loss, which would take hours to find on {samples:,} x {features:,} "
                "data. Use stop=never or stop=small_step."
            )

    def check_in_range(self, features: float, targets: float, start_in_units: float) -> None:
        """Given the largest size of each, refuse what would overflow or vanish, and so get a wrong status."""
        limit, remedy = LARGEST_DATA[self.dtype], ", or use dtype=float64" * (self.dtype == "float32")
        for name, size in (("features", features), ("targets", targets)):
            if size and not 1 / limit <= size <= limit:
                raise InputError(
                    f"The {name} reach {size:.3g} in size, and with dtype={self.dtype} that must be from "
                    f"{1 / limit:g} to {limit:g}, as their squares are needed. Rescale them{remedy}."
                )
        if start_in_units * max(features, 1) > float(np.finfo(self.dtype).max) / 1e4:
            raise InputError(
                f"The start is {start_in_units:.3g} times the rate, which overflows dtype={self.dtype} on this data. "
                f"Use a larger lr or a smaller start{remedy}."
            )

    def method(self, samples: int, features: int, classes: int) -> Method:
        scoring = Scoring(
            loss=self.rule.loss_function,
            output=getattr(rules, f"tie_{self.rule.tie}"),
            options=tuple(self.rule.numbers()),
            features=features,
            fit_bias=self.fit_bias,
            one_vs_rest=classes > 2,
            dtype=self.dtype,
        )
        batched = self.batch_of(samples) > 1
        divisor = "batch_size" if self.last_batch == "equal" else "own_size"
        return Method(
            scoring=scoring,
            rule=self.rule.function,
            stop=getattr(stopping, self.stop_name),
            order=self.order,
            batched=batched,
            divisor=divisor if batched and self.reduction == "mean" else "none",
            scheduled=self.schedule["name"] != "constant",
            keep=self.keep,
            pocket_by="error" if classes else "loss",
        )
