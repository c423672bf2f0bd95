"""What a back end compiles: the shape of its loops, and the traced formulas that it evaluates in them.

A back end is loops over samples and weights. It is told of no rule, stop test, budget or way of keeping weights by
name. `engine/compose.py` turns those into the records here.

A model is one weight vector; a row of results with K classes is K models. Its weights are held as
`w = unit * scaled_weights`. Under plain steps the unit is the model's rate, so that rounding cannot make one rate look
different from another; otherwise it is 1. The bias, if there is one, is the last weight, and x leaves out its 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from perceptron_lab.formulas import Array, Namespace
from perceptron_lab.learning.graph import Graph, graph_of
from perceptron_lab.learning.learner import PLAIN_STEP
from perceptron_lab.learning.losses import zero_one
from perceptron_lab.learning.threshold import Threshold
from perceptron_lab.learning.visiting import RandomOrder


def _missed_positive(xp: Namespace, target: Array, output: Array) -> Array:
    return zero_one(xp, target=target, output=output) * (target > 0)


MISTAKE = graph_of(zero_one)
MISSED_POSITIVE = graph_of(_missed_positive)

OF_A_WEIGHT = frozenset({"weight", "kept", "change"})  # the inputs of `Algorithm.kept_after_step` that vary by weight


@dataclass(frozen=True)
class Scoring:
    """How weights are applied to samples and judged."""

    loss: Graph
    output: Graph  # -1 or +1, from the score
    options: tuple[str, ...]  # names the columns of `Models.options`
    features: int
    fit_bias: bool
    one_vs_rest: bool  # the target is +1 where y equals the model's head and -1 elsewhere; otherwise it is y
    dtype: str
    optimizer_state: tuple[str, ...] = ()  # it takes room, and so has a say in how a card orders a score's sum
    is_sparse: bool = False

    @property
    def width(self) -> int:
        return self.features + self.fit_bias


class Counters(NamedTuple):
    """What a back end counts of each model, for a review."""

    epoch: Array  # the present one, from 1
    steps: Array
    skipped_steps: Array  # of the present epoch, as `Algorithm.may_step` forbade them
    epoch_updates: Array
    total_updates: Array


class SampleMean(NamedTuple):
    """An observation: the mean of a formula over a set of samples."""

    name: str
    term: Graph  # of what a rule may ask for, at the rate of the epoch's last step
    samples: str  # the field of `Job` that holds them
    is_needed: Graph | None = None  # see `Review`
    cap: Graph | None = None  # any mean above it gives the same outcome. No term is negative, so a pass may end there


class WeightSum(NamedTuple):
    """An observation: a formula of the sum of `left * right` over a model's weights, all in the job's dtype."""

    name: str
    factors: Graph  # `left` and `right`, of `weight`, `weight_before` the epoch, `is_bias`, `unit` and the options
    result: Graph  # of `total`, `unit` and the options
    is_needed: Graph | None = None  # see `Review`


type Observation = SampleMean | WeightSum


@dataclass(frozen=True)
class Review:
    """A look at each model between steps: some observations of it, and what follows from them.

    Its formulas work in float64. They may ask for the `Counters`, the algorithm's `limits`, `criteria` and
    `review_state`, and the observations before them. Where an observation is not needed, 0 may stand for it.

    The outcome has the new value of some pieces of the state. It may have `stores`, which is not 0 where the weights
    are to be copied to `kept`. At an epoch's end it has the `status`.
    """

    observations: tuple[Observation, ...]
    outcome: Graph

    @property
    def stores_weights(self) -> bool:
        return "stores" in self.outcome.outputs


@dataclass(frozen=True)
class Algorithm:
    """A learner as traced for some data: all that a back end may compile into a kernel.

    An epoch visits the samples in batches, of which the last may be short. For each batch the rule gives a g for each
    sample, and the step goes along `sum(g * x) / divisor`.
    """

    scoring: Scoring
    rule: Graph
    threshold: Threshold | None
    step: Graph  # the new `weight` and the optimizer's new state; see `learning/optimizers.py`
    order: RandomOrder | None  # with none, the samples come as they are stored
    is_batched: bool  # whether a batch has more than one sample
    divisor: Graph  # of the whole numbers `batch_size` and `samples_in_batch`
    has_factors: bool  # whether any of `Chunk.factors` differs from 1
    has_fresh_samples: bool  # whether each epoch has samples of its own; see `Job`
    snapshots_by_step: bool  # whether they fall at `Chunk.snapshot_steps`, and not at epochs' ends

    may_step: Graph | None  # of the whole numbers `steps`, `total_updates` and the limits. Once false, it stays so
    kept_after_step: Graph | None  # the new `kept`, of `OF_A_WEIGHT` and `steps_before`
    after_update: Review | None  # of the weights after each step that may have moved them
    after_epoch: Review
    can_converge: bool  # if not, models seldom finish before the last epoch

    limits: tuple[str, ...]  # the names in `Job.limits`
    criteria: tuple[str, ...]  # of the columns of `Job.criteria`
    review_state: tuple[str, ...]  # of the columns of `TrainState.review_state`

    @cached_property
    def is_plain(self) -> bool:
        """Whether a step adds a multiple of the direction, and does no more."""
        return self.step == PLAIN_STEP

    @property
    def has_kept(self) -> bool:
        """Whether each model has a second vector beside its weights."""
        return bool(self.kept_after_step) or self.after_epoch.stores_weights

    @cached_property
    def kept_multiple(self) -> Graph | None:
        """The c for which a step adds c times its change to `kept`, if there is one. Then x can be added directly."""
        if not self.kept_after_step or self.kept_after_step.value.op != "add":
            return None
        kept, addend = self.kept_after_step.value.operands
        if not kept.is_input("kept") or addend.op != "mul":
            return None
        multiple, change = addend.operands
        is_linear = change.is_input("change") and multiple.inputs.isdisjoint(OF_A_WEIGHT)
        return Graph.of(multiple) if is_linear else None

    @property
    def changes_every_weight(self) -> bool:
        """Whether a step changes weights, or what is kept of them, where the sample's features are 0."""
        return not self.is_plain or bool(self.kept_after_step and not self.kept_multiple)

    @property
    def is_stepwise(self) -> bool:
        """Whether anything needs the weights after every single step."""
        looks_between_steps = bool(self.may_step or self.after_update or self.snapshots_by_step)
        return looks_between_steps or self.changes_every_weight or self.scoring.is_sparse

    @property
    def observations(self) -> tuple[Observation, ...]:
        """Those of both reviews."""
        between_steps = self.after_update.observations if self.after_update else ()
        return between_steps + self.after_epoch.observations

    @property
    def needs_weights_before(self) -> bool:
        """Whether an observation asks for the weights with which the epoch began."""
        sums = [observation for observation in self.observations if isinstance(observation, WeightSum)]
        return any("weight_before" in observation.factors.inputs for observation in sums)

    def observes(self, samples: str) -> bool:
        """Whether an observation is made on the set of samples of this name."""
        means = [observation for observation in self.observations if isinstance(observation, SampleMean)]
        return any(observation.samples == samples for observation in means)
