"""Training in plain torch, on any device: the readable definition of what the kernels do."""

import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from perceptron_lab import rules, seeding, stopping
from perceptron_lab.backends.contract import Job, Leg, Measures, Models, Scoring, State
from perceptron_lab.backends.tensors import TorchArrays, parts, total
from perceptron_lab.datasets.record import Samples
from perceptron_lab.formulas import FUNCTIONS, Formula, apply


class EagerBackend(TorchArrays):
    def __init__(self, device: str, reason: str = ""):
        super().__init__(device)
        self.description = f"{self.device_name}, plain torch" + (f" because {reason}" if reason else "")

    @torch.no_grad()
    def advance(self, job: Job, state: State, leg: Leg) -> None:
        live = self.asarray(leg.live)
        numbers_each = job.batch_size * job.method.scoring.width + job.train.y.shape[1]
        for epoch in range(leg.first, leg.last):
            for chosen in parts(live, numbers_each):
                Epoch(job, state, chosen, epoch, leg).run()
            if (slot := int(leg.slots[epoch - leg.first])) >= 0:
                watched = live[job.watch[live] >= 0]
                for name, values in leg.trail._asdict().items():
                    values[job.watch[watched], slot] = getattr(state, name)[watched]
            live = live[state.status[live] == stopping.RUNNING]
            if not len(live):
                break
        self.wait()

    @torch.no_grad()
    def measure(self, scoring: Scoring, models: Models, units: Tensor, samples: Samples) -> Measures:
        return Perceptrons(scoring, models, units).measure(samples)


class Constants(TorchFunctionMode):
    """Gives a formula's numbers the job's dtype. Left alone, torch makes `where(test, 0.1, 0.0)` float32."""

    def __init__(self, like: Tensor):
        super().__init__()
        self.dtype = like.dtype
        self.tensor = functools.cache(lambda number: like.new_full((), fill_value=number))
        self.xp = SimpleNamespace(**{name: functools.partial(self.call, getattr(torch, name)) for name in FUNCTIONS})

    def call(self, function: Callable, *operands: Any, **options: Any) -> Any:
        return function(*(self.tensor(each) if isinstance(each, float) else each for each in operands), **options)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "sub" in func.__name__ or "div" in func.__name__:  # so that a comparison counts as 0.0 or 1.0
            args = [each.to(self.dtype) if isinstance(each, Tensor) else each for each in args]
        return self.call(func, *args, **kwargs or {})


class Perceptrons:
    """Some models and their weights. Quantities have the shape [model, sample]."""

    def __init__(self, scoring: Scoring, models: Models, units: Tensor):
        self.scoring, self.models, self.units, self.constants = scoring, models, units, Constants(units)

    def look_at(self, samples: Samples, indices: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Those samples as x [model, sample, weight], and what a formula may ask about them."""
        scoring, models = self.scoring, self.models
        x, y = (values[models.draw[:, None], indices] for values in (samples.x, samples.y))
        if scoring.fit_bias:
            x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        quantities = {
            "score": models.rate[:, None] * total(self.units[:, None] * x),
            "target": torch.where(y == models.head[:, None], 1, -1).to(y.dtype) if scoring.one_vs_rest else y,
            **{name: models.options[:, column, None] for column, name in enumerate(scoring.options)},
        }
        return x, {**quantities, "output": self.evaluate(scoring.output, quantities)}

    def evaluate(self, formula: Formula, quantities: Mapping[str, Tensor]) -> Tensor:
        with self.constants:
            values = apply(formula, self.constants.xp, quantities)
        score = quantities["score"]
        return torch.as_tensor(values, dtype=score.dtype, device=score.device).expand_as(score)

    def measure(self, samples: Samples) -> Measures:
        everyone = torch.arange(len(self.units), device=self.units.device)
        measures = [
            Perceptrons(self.scoring, _select(self.models, chosen), self.units[chosen])._measure(samples)
            for chosen in parts(everyone, samples.y.shape[1] * self.scoring.width)
        ]
        return Measures(*map(torch.cat, zip(*measures, strict=True)))

    def _measure(self, samples: Samples) -> Measures:
        size = samples.y.shape[1]
        _, quantities = self.look_at(samples, torch.arange(size, device=self.units.device))
        sums = (total(self.evaluate(loss, quantities).double()) for loss in (self.scoring.loss, rules.zero_one_loss))
        loss, error = (_divide(each, size) for each in sums)
        return Measures(loss, error, quantities["score"][:, : size * self.scoring.one_vs_rest])


class Epoch(Perceptrons):
    """One epoch of the chosen models."""

    def __init__(self, job: Job, state: State, chosen: Tensor, epoch: int, leg: Leg):
        super().__init__(job.method.scoring, _select(job.models, chosen), state.units[chosen])
        self.job, self.method, self.state, self.chosen, self.epoch = job, job.method, state, chosen, epoch
        self.samples = job.train.y.shape[1]
        self.steps = -(-self.samples // job.batch_size)
        self.steps_before = epoch * self.steps + leg.extra_steps
        self.factors = leg.factors[epoch - leg.first].expand(self.steps)
        self.memory = state.memory[chosen]

    def run(self) -> None:
        state, chosen = self.state, self.chosen
        updates = self.train()
        if self.method.keep == "pocket":
            merit = getattr(self.measure(self.job.train), self.method.pocket_by)
            better = merit < state.record[chosen]
            self.memory = torch.where(better[:, None], self.units, self.memory)
            state.record[chosen] = torch.where(better, merit, state.record[chosen])
        state.failed_at[chosen], state.status[chosen] = self.judge(updates)
        state.units[chosen], state.memory[chosen] = self.units, self.memory
        state.epochs[chosen], state.recent[chosen] = self.epoch + 1, updates
        state.updates[chosen] += updates

    def train(self) -> Tensor:
        """One pass over the samples. Gives each model's number of updates."""
        updates = torch.zeros_like(self.chosen)
        for step, batch in enumerate(self.order().split(self.job.batch_size, dim=1)):
            factor = self.factors[step]
            x, g = self.pull(batch, factor)
            updates += (g != 0).sum(1)
            divisor = {"none": 1, "batch_size": self.job.batch_size, "own_size": batch.shape[1]}[self.method.divisor]
            change = total(g[..., None] * x, 1) * _divide(factor, divisor)
            self.units += change
            if self.method.keep == "average":
                self.memory += (self.steps_before + step) * change
        return updates

    def order(self) -> Tensor:
        """[model, position]: the sample that each model sees at each position. See `seeding.pick`."""
        positions = torch.arange(self.samples, device=self.chosen.device)
        if self.method.order == "fixed":
            return positions[None]
        keys, stream = self.job.key[self.chosen].unique_consecutive(return_inverse=True)
        epoch_keys = seeding.bits(keys, torch.full_like(keys, self.epoch))[:, None]
        if self.method.order == "random":
            return seeding.pick(epoch_keys, positions, self.samples)[stream]
        picks = seeding.pick(epoch_keys, positions, positions + 1)
        order = torch.zeros_like(picks)
        for i, j in enumerate(picks.split(1, dim=1)):
            order[:, i, None] = order.gather(1, j)
            order.scatter_(1, j, i)
        return order[stream]

    def pull(self, indices: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """Those samples' x, and the rule's g for each."""
        x, quantities = self.look_at(self.job.train, indices)
        rate, norm = self.models.rate[:, None] * factor, self.job.norms[self.models.draw[:, None], indices]
        return x, self.evaluate(self.method.rule, {**quantities, "rate": rate, "norm": norm})

    def judge(self, updates: Tensor) -> tuple[Tensor, Tensor]:
        """Each model's last failure and its status, at the epoch's end."""
        job, method, chosen, rate = self.job, self.method, self.chosen, self.models.rate
        if method.stop is stopping.clean_epoch and method.order == "random":
            for block in parts(torch.arange(self.samples, device=chosen.device), self.units.numel()):
                updates = updates + (self.pull(block, self.factors[-1])[1] != 0).sum(1)
        measures, change = self.measure(job.gauge), self.units - self.state.units[chosen]
        known = {
            "updates": updates,
            "loss": measures.loss,
            "error": measures.error,  # a gauge differs from the training set only if the test is on the loss
            "movement": (rate * total(change * change).sqrt()).double(),
            "goal": job.goal[chosen],
        }
        passed, finite = apply(method.stop, torch, known), (rate[:, None] * self.units).isfinite().all(1)
        last = torch.full_like(passed, self.epoch + 1 == job.max_epochs)
        failed_at = stopping.last_failure(torch, passed, self.epoch + 1, self.state.failed_at[chosen])
        streak = self.epoch + 1 - failed_at
        return failed_at, stopping.verdict(torch, streak, job.hold, finite, measures.loss, job.ceiling[chosen], last)


def _select(models: Models, chosen: Tensor) -> Models:
    return Models(*(values[chosen] for values in models))


def _divide(values: Tensor, count: int) -> Tensor:
    """On a GPU, torch would multiply by a plain number's reciprocal, which rounds differently."""
    return values / values.new_full((), count)
