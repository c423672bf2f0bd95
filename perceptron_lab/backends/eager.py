"""Training in plain torch, on any device: the readable definition of what the kernels do.

It works out every observation in full, needed or not. The kernels' shortcuts are held to that.
"""

import numpy as np
import torch
from torch import Tensor

from perceptron_lab import seeding
from perceptron_lab.backends.algorithm import MISSED_POSITIVE, MISTAKE, Counters, Review, SampleMean, Scoring, WeightSum
from perceptron_lab.backends.contract import NO_SLOT, NOT_WATCHED, Chunk, Job, Measures, Models, TrainState
from perceptron_lab.backends.tensors import TorchArrays, parts, total
from perceptron_lab.datasets.record import Samples
from perceptron_lab.learning import stopping
from perceptron_lab.learning.graph import Graph, Lowering, lower, on_arrays

type Quantities = dict[str, Tensor]


class EagerBackend(TorchArrays):
    def __init__(self, device: str, reason: str = ""):
        super().__init__(device)
        self.description = f"{self.device_name}, plain torch"
        if reason:
            self.description += f" because {reason}"

    @torch.no_grad()
    def advance(self, job: Job, state: TrainState, chunk: Chunk) -> None:
        live = chunk.live
        numbers_per_model = job.batch_size * job.algorithm.scoring.width + job.samples
        for epoch in range(chunk.first, chunk.last):
            for chosen in parts(live, numbers_per_model):
                EagerEpoch(job, state, chosen, epoch, chunk).run()
            live = live[state.status[live] == stopping.RUNNING]
            if not len(live):
                break
        self.wait()

    @torch.no_grad()
    def measure(self, scoring: Scoring, models: Models, scaled_weights: Tensor, samples: Samples) -> Measures:
        measures = [part.measure(samples) for part in Perceptrons(scoring, models, scaled_weights).in_parts(samples)]
        return Measures(*map(torch.cat, zip(*measures, strict=True)))


def in_torch(like: Tensor) -> Lowering:
    """The lowering whose numbers have this tensor's dtype. Left alone, torch makes `where(test, 0.1, 0.0)` float32."""
    dtypes = {float: like.dtype, int: torch.int64, bool: torch.bool}

    def constant(value: float) -> Tensor:
        return like.new_full((), value, dtype=dtypes[type(value)])

    return on_arrays(torch, constant=constant, number=lambda truth: truth.to(like.dtype))


class Perceptrons:
    """Some models and their scaled weights. The quantities of samples have the shape [model, sample]."""

    def __init__(self, scoring: Scoring, models: Models, weights: Tensor):
        self.scoring = scoring
        self.models = models
        self.weights = weights
        self.lowering = in_torch(weights)
        self.options = {name: models.options[:, column, None] for column, name in enumerate(scoring.options)}

    def in_parts(self, samples: Samples) -> list["Perceptrons"]:
        """The same models, in parts that can each look at all these samples at once."""
        everyone = torch.arange(len(self.weights), device=self.weights.device)
        chosen_parts = parts(everyone, samples.y.shape[1] * self.scoring.width)
        return [Perceptrons(self.scoring, self.models.select(chosen), self.weights[chosen]) for chosen in chosen_parts]

    def look_at(self, samples: Samples, indices: Tensor) -> tuple[Tensor, Quantities]:
        """Those samples as x [model, sample, weight], and what a loss may ask about them."""
        rows = (self.models.draw[:, None], indices)
        x = samples.x[rows]
        target = samples.y[rows]
        if self.scoring.fit_bias:
            x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        if self.scoring.one_vs_rest:
            target = torch.where(target == self.models.head[:, None], 1, -1).to(target.dtype)
        known = dict(self.options)
        known["target"] = target
        known["score"] = self.models.unit[:, None] * total(self.weights[:, None] * x)
        known["output"] = self.evaluate(self.scoring.output, known)
        if samples.weight is not None:
            known["sample_weight"] = samples.weight[rows]
        return x, known

    def look_at_all(self, samples: Samples) -> Quantities:
        return self.look_at(samples, torch.arange(samples.y.shape[1], device=self.weights.device))[1]

    def evaluate(self, graph: Graph, known: Quantities) -> Tensor:
        return graph(self.lowering, known).expand_as(known["score"])

    def mean(self, graph: Graph, known: Quantities) -> Tensor:
        """[model]: a formula's mean over the samples, in float64."""
        terms = self.evaluate(graph, known).double()
        return _divide(total(terms), terms.shape[1])

    def measure(self, samples: Samples) -> Measures:
        known = self.look_at_all(samples)
        scores = known["score"]
        return Measures(
            loss=self.mean(self.scoring.loss, known),
            error=self.mean(MISTAKE, known),
            missed=self.mean(MISSED_POSITIVE, known),
            agreement=(known["target"] * scores).amin(1).double(),
            scores=scores if self.scoring.one_vs_rest else scores[:, :0],
        )


class EagerEpoch(Perceptrons):
    """One epoch of the chosen models. It works on a copy of their state, and writes that back at the end."""

    def __init__(self, job: Job, state: TrainState, chosen: Tensor, epoch: int, chunk: Chunk):
        self.job = job
        self.algorithm = job.algorithm
        self.chunk = chunk
        self.epoch = epoch
        self.chosen = chosen
        self.whole_state = state
        self.state = state.select(chosen)
        self.state.epoch_updates.zero_()
        self.weights_before = self.state.scaled_weights.clone()
        self.steps_before = chunk.steps_before + (epoch - chunk.first) * job.steps_per_epoch
        self.skipped_steps = torch.zeros_like(chosen)
        self.factors = chunk.factors[epoch - chunk.first].expand(job.steps_per_epoch)
        self.is_bias = torch.arange(job.algorithm.scoring.width, device=chosen.device) == job.algorithm.scoring.features

        models = job.models.select(chosen)
        self.validation_draws = models.draw
        if job.algorithm.has_fresh_samples:
            models = models._replace(draw=models.draw * chunk.epochs + epoch - chunk.first)
        super().__init__(job.algorithm.scoring, models, self.state.scaled_weights)

    def run(self) -> None:
        algorithm = self.algorithm
        slot = int(self.chunk.snapshot_slots[self.epoch - self.chunk.first])
        self.state.steps.fill_(self.steps_before)
        self.state.epochs.fill_(self.epoch + 1)
        for step, batch in enumerate(self.order().split(self.job.batch_size, dim=1)):
            self.take_step(step, batch)
            if algorithm.after_update:
                self.review(algorithm.after_update)
            if algorithm.snapshots_by_step and self.chunk.snapshot_steps[slot] == self.steps_before + step + 1:
                self.take_snapshot(slot)
                slot += 1
        self.state.status[:] = self.review(algorithm.after_epoch)["status"]
        if not algorithm.snapshots_by_step and slot != NO_SLOT:
            self.take_snapshot(slot)
        for of_all, of_chosen in zip(self.whole_state, self.state, strict=True):
            of_all[self.chosen] = of_chosen

    def order(self) -> Tensor:
        """[model, position]: the sample that each model sees at each position. See `seeding.pick`."""
        order = self.algorithm.order
        positions = torch.arange(self.job.samples, device=self.chosen.device)
        if order is None:
            return positions[None]
        keys, stream = self.job.order_key[self.chosen].unique_consecutive(return_inverse=True)
        epoch_keys = seeding.bits(keys, torch.full_like(keys, order.stream_position(self.epoch)))[:, None]
        if not order.is_shuffle:
            return seeding.pick(epoch_keys, positions, self.job.samples)[stream]
        picks = seeding.pick(epoch_keys, positions, positions + 1)
        visits = torch.zeros_like(picks)
        for i, j in enumerate(picks.split(1, dim=1)):
            visits[:, i, None] = visits.gather(1, j)
            visits.scatter_(1, j, i)
        return visits[stream]

    # A step

    def take_step(self, step: int, batch: Tensor) -> None:
        state = self.state
        factor = self.factors[step]
        may_step = self.may_step()
        x, known = self.look_at(self.job.train, batch)
        known["rate"] = self.models.rate[:, None] * factor
        known["norm"] = self.job.norms[self.models.draw[:, None], batch]
        g = self.evaluate(self.algorithm.rule, known)
        direction = total(g[..., None] * x, 1)
        sizes = {"batch_size": self.job.batch_size, "samples_in_batch": batch.shape[1]}
        divisor = self.algorithm.divisor(on_arrays(np), sizes)

        if self.algorithm.is_plain:
            change = direction * _divide(factor, divisor)
            weights = self.weights + change
        else:
            weights, *optimizer_state = self.optimize(_divide(direction, divisor), factor, step)
            change = weights - self.weights
            for piece, values in enumerate(optimizer_state):
                _assign(state.optimizer_state[:, piece], values, where=may_step)
        _assign(self.weights, weights, where=may_step)
        if self.algorithm.kept_after_step:
            steps_before = factor.new_full((), self.steps_before + step)
            known = {"weight": self.weights, "kept": state.kept, "change": change, "steps_before": steps_before}
            _assign(state.kept, self.algorithm.kept_after_step(self.lowering, known), where=may_step)

        updates = (g != 0).sum(1) * may_step
        state.total_updates.add_(updates)
        state.epoch_updates.add_(updates)
        state.steps.add_(may_step)
        self.skipped_steps += ~may_step

    def may_step(self) -> Tensor:
        """[model]: whether each takes the next step."""
        if not self.algorithm.may_step:
            return torch.ones_like(self.chosen, dtype=torch.bool)
        counts = {"steps": self.state.steps, "total_updates": self.state.total_updates}
        return self.algorithm.may_step(self.lowering, {**self.job.limits, **counts})

    def optimize(self, direction: Tensor, factor: Tensor, step: int) -> list[Tensor]:
        """The new weights, then each piece of the optimizer's new state."""
        graph = self.algorithm.step
        pieces = self.scoring.optimizer_state
        known = dict(zip(pieces, self.state.optimizer_state.unbind(1), strict=True))
        known |= self.options
        known["weight"] = self.weights
        known["direction"] = direction
        known["rate"] = self.models.rate[:, None] * factor
        known["step"] = factor.new_full((), self.steps_before + step + 1)
        known["is_bias"] = self.is_bias
        for name in graph.sums:
            known[name] = total(graph(self.lowering, known, name).expand_as(direction))[:, None]
        outputs = [graph.outputs[name] for name in ("weight", *pieces)]
        return [values.clone() for values in lower(outputs, self.lowering, known)]  # an output may be an input

    # A review

    def review(self, review: Review) -> Quantities:
        """Make the observations, keep the new state, and return the whole outcome."""
        known = self.review_inputs()
        for observation in review.observations:
            if isinstance(observation, SampleMean):
                known[observation.name] = self.sample_mean(observation)
            else:
                known[observation.name] = self.weight_sum(observation)
        outcome = review.outcome.evaluate(in_torch(self.job.criteria), known)
        for column, name in enumerate(self.algorithm.review_state):
            if name in outcome:
                self.state.review_state[:, column] = outcome[name]
        if review.stores_weights:
            _assign(self.state.kept, self.weights, where=(outcome["stores"] != 0).expand_as(self.chosen))
        return outcome

    def review_inputs(self) -> Quantities:
        """The counters, limits, criteria and state, as [model] in float64."""
        state = self.state
        counters = Counters(state.epochs, state.steps, self.skipped_steps, state.epoch_updates, state.total_updates)
        limits = {name: torch.full_like(self.chosen, limit) for name, limit in self.job.limits.items()}
        counts = counters._asdict() | limits
        known = {name: values.double() for name, values in counts.items()}
        known |= dict(zip(self.algorithm.criteria, self.job.criteria[self.chosen].unbind(1), strict=True))
        known |= dict(zip(self.algorithm.review_state, state.review_state.clone().unbind(1), strict=True))
        return known

    def sample_mean(self, observation: SampleMean) -> Tensor:
        samples = getattr(self.job, observation.samples)
        models = self.models
        if observation.samples == "validation":
            models = models._replace(draw=self.validation_draws)
        means = []
        for part in Perceptrons(self.scoring, models, self.weights).in_parts(samples):
            known = part.look_at_all(samples)
            known["rate"] = part.models.rate[:, None] * self.factors[-1]
            if "norm" in observation.term.inputs:
                known["norm"] = self.job.norms[part.models.draw]
            means.append(part.mean(observation.term, known))
        return torch.cat(means)

    def weight_sum(self, observation: WeightSum) -> Tensor:
        by_model = self.options | {"unit": self.models.unit[:, None]}
        by_weight = {"weight": self.weights, "weight_before": self.weights_before, "is_bias": self.is_bias}
        factors = observation.factors.evaluate(self.lowering, by_model | by_weight)
        by_model["total"] = total(factors["left"] * factors["right"])[:, None]
        return observation.result(self.lowering, by_model)[:, 0].double()

    def take_snapshot(self, slot: int) -> None:
        rows = self.job.snapshot_row[self.chosen]
        is_watched = rows != NOT_WATCHED
        for name, values in self.chunk.snapshots._asdict().items():
            values[rows[is_watched], slot] = getattr(self.state, name)[is_watched]


def _assign(vectors: Tensor, values: Tensor, where: Tensor) -> None:
    """Overwrite the vectors [model, weight] of some models."""
    vectors.copy_(torch.where(where[:, None], values, vectors))


def _divide(values: Tensor, count: int) -> Tensor:
    """On a GPU, torch would multiply by a plain number's reciprocal, which rounds differently."""
    return values / values.new_full((), count)
