"""What is declared beside a rule: its loss, its stop test and its other keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from perceptron_lab.formulas import Formula, inputs
from perceptron_lab.keys import Key, Number, OneOf, OrNone
from perceptron_lab.learning.losses import LOSSES
from perceptron_lab.learning.stopping import STOP_TESTS
from perceptron_lab.registry import Option, Part, Registry  # noqa: F401  # older pickles look for `Part` here

LOSS = Key(None, OrNone(OneOf(*LOSSES)), "The loss that reports on the rule.")
STOP = Key(None, OrNone(OneOf(*STOP_TESTS)), "The stop test that stop=auto means.")
TIE = Key("negative", OneOf("negative", "positive", "mistake"), "What a score of 0 counts as.")
MARGIN = Key(1.0, Number(0), "The least t z at which a sample needs no update.", is_per_model=True)


@dataclass(frozen=True)
class Rule:
    """A rule function, with the loss that reports on it and the stop test that suits it.

    `loss` is zero_one, squared, absolute, hinge or log; left out, it is zero_one for classes and squared for
    regression. `options` holds each number that the function or the loss asks for, such as `margin`.
    """

    function: Formula
    loss: str | None = None
    stop: str | None = None
    tie: str = TIE.default
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        LOSS.checked("rule.loss", self.loss)
        STOP.checked("rule.stop", self.stop)
        TIE.checked("rule.tie", self.tie)


class RuleRegistry(Registry):
    """A registry that also takes a user's `Rule`. Any rule of a user's has a tie, and may have a margin."""

    def key_for(self, name: str, value: Any) -> Key:
        known = {"loss": LOSS, "stop": STOP, "tie": TIE, "margin": MARGIN}
        return known[name].with_default(value) if name in known else super().key_for(name, value)

    def own_option(self, function: Any) -> Option:
        rule = function if isinstance(function, Rule) else Rule(function)
        declared = super().own_option(rule.function)
        keys = {"loss": LOSS, "stop": STOP, "tie": TIE}
        needs_margin = "margin" in inputs(rule.function) or (rule.loss and LOSSES[rule.loss].has_margin)
        if needs_margin:
            keys["margin"] = MARGIN
        keys |= declared.keys
        if rule is function:
            defaults = {"loss": rule.loss, "stop": rule.stop, "tie": rule.tie, **rule.options}
            keys |= {name: self.key_for(name, value) for name, value in defaults.items() if name not in self.given}
        return replace(declared, keys=keys)
