"""Training in plain torch, on any device: the readable definition of what the kernels do."""

from dataclasses import replace

import torch
from torch import Tensor

from perceptron_lab import seeding
from perceptron_lab.backends.contract import MISSED_POSITIVE, MISTAKE, Chunk, Job, Measures, Models, Scoring, State
from perceptron_lab.backends.tensors import TorchArrays, parts, total
from perceptron_lab.datasets.record import Samples
from perceptron_lab.learning import stopping
from perceptron_lab.learning.graph import Graph, Lowering, lower, on_arrays


class EagerBackend(TorchArrays):
    def __init__(self, device: str, reason: str = ""):
        super().__init__(device)
        self.description = f"{self.device_name}, plain torch" + (f" because {reason}" if reason else "")

    @torch.no_grad()
    def advance(self, job: Job, state: State, chunk: Chunk) -> None:
        live = chunk.live
        numbers_each = job.batch_size * job.method.scoring.width + job.train.y.shape[1]
        for epoch in range(chunk.first, chunk.last):
            for chosen in parts(live, numbers_each):
                EagerEpoch(job, state, chosen, epoch, chunk).run()
            live = live[state.status[live] == stopping.RUNNING]
            if not len(live):
                break
        self.wait()

    @torch.no_grad()
    def measure(self, scoring: Scoring, models: Models, units: Tensor, samples: Samples) -> Measures:
        return Perceptrons(scoring, models, units).measure(samples)


def in_torch(like: Tensor) -> Lowering:
    """Numbers take the job's dtype. Left alone, torch makes `where(test, 0.1, 0.0)` float32."""

    def constant(value: float) -> Tensor:
        return like.new_full((), value, dtype={float: like.dtype, int: torch.int64, bool: torch.bool}[type(value)])

    return on_arrays(torch, constant=constant, number=lambda truth: truth.to(like.dtype))


class Perceptrons:
    """Some models and their weights. Quantities have the shape [model, sample]."""

    def __init__(self, scoring: Scoring, models: Models, units: Tensor):
        self.scoring, self.models, self.units, self.lowering = scoring, models, units, in_torch(units)
        self.options = {name: models.options[:, column, None] for column, name in enumerate(scoring.options)}

    def look_at(self, samples: Samples, indices: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Those samples as x [model, sample, weight], and what a formula may ask about them."""
        scoring, models, rows = self.scoring, self.models, (self.models.draw[:, None], indices)
        x, y = samples.x[rows], samples.y[rows]
        if scoring.fit_bias:
            x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        quantities = {
            "score": models.unit[:, None] * total(self.units[:, None] * x),
            "target": torch.where(y == models.head[:, None], 1, -1).to(y.dtype) if scoring.one_vs_rest else y,
            **({} if samples.weight is None else {"sample_weight": samples.weight[rows]}),
            **self.options,
        }
        return x, {**quantities, "output": self.evaluate(scoring.output, quantities)}

    def evaluate(self, graph: Graph, quantities: dict[str, Tensor]) -> Tensor:
        return graph(self.lowering, quantities).expand_as(quantities["score"])

    def measure(self, samples: Samples) -> Measures:
        everyone = torch.arange(len(self.units), device=self.units.device)
        measures = [
            Perceptrons(self.scoring, _select(self.models, chosen), self.units[chosen])._measure(samples)
            for chosen in parts(everyone, samples.y.shape[1] * self.scoring.width)
        ]
        return Measures(*map(torch.cat, zip(*measures, strict=True)))

    def _measure(self, samples: Samples) -> Measures:
        size = samples.y.shape[1]
        _, known = self.look_at(samples, torch.arange(size, device=self.units.device))
        sums = (total(self.evaluate(each, known).double()) for each in (self.scoring.loss, MISTAKE, MISSED_POSITIVE))
        loss, error, missed = (_divide(each, size) for each in sums)
        agreement = (known["target"] * known["score"]).amin(1).double()
        return Measures(loss, error, missed, agreement, known["score"][:, : size * self.scoring.one_vs_rest])


class EagerEpoch(Perceptrons):
    """One epoch of the chosen models."""

    def __init__(self, job: Job, state: State, chosen: Tensor, epoch: int, chunk: Chunk):
        models = self.judged_models = _select(job.models, chosen)
        if job.method.fresh:
            models = models._replace(draw=models.draw * chunk.epochs + epoch - chunk.first)
        super().__init__(job.method.scoring, models, state.units[chosen])
        self.job, self.method, self.state, self.chosen, self.epoch, self.chunk = (
            job,
            job.method,
            state,
            chosen,
            epoch,
            chunk,
        )
        self.samples = job.train.y.shape[1]
        self.steps = -(-self.samples // job.batch_size)
        self.steps_before = epoch * self.steps + chunk.extra_steps
        self.factors = chunk.factors[epoch - chunk.first].expand(self.steps)
        self.memory, self.moments, self.record = state.memory[chosen], state.moments[chosen], state.record[chosen]
        self.updates, self.recent, self.idle = state.updates[chosen], torch.zeros_like(chosen), torch.zeros_like(chosen)

    def run(self) -> None:
        state, chosen, slot = self.state, self.chosen, int(self.chunk.slots[self.epoch - self.chunk.first])
        for step, batch in enumerate(self.order().split(self.job.batch_size, dim=1)):
            self.take_step(step, batch)
            if self.method.records_steps and self.chunk.marks[slot] == self.steps_before + step + 1:
                self.write_trail(slot)
                slot += 1
        state.failed_at[chosen], state.status[chosen] = self.judge()
        if slot >= 0 and not self.method.records_steps:
            self.write_trail(slot)
        state.epochs[chosen] = self.epoch + 1
        for name in ("units", "memory", "moments", "record", "updates", "recent", "idle"):
            getattr(state, name)[chosen] = getattr(self, name)

    def take_step(self, step: int, batch: Tensor) -> None:
        factor, before = self.factors[step], self.units
        x, g = self.respond(batch, factor)
        active = (self.updates < self.job.max_updates) & (self.steps_before + step < self.job.max_steps)
        counted = (g != 0).sum(1) * active
        self.updates, self.recent, self.idle = self.updates + counted, self.recent + counted, self.idle + ~active
        divisor = {"none": 1, "batch_size": self.job.batch_size, "own_size": batch.shape[1]}[self.method.divisor]
        if self.method.is_plain:
            change = torch.where(active[:, None], total(g[..., None] * x, 1) * _divide(factor, divisor), 0)
            self.units = before + change
        else:
            moved, *moments = self.optimize(_divide(total(g[..., None] * x, 1), divisor), factor, step)
            self.units = torch.where(active[:, None], moved, before)
            change = self.units - before
            for index, moment in enumerate(moments):
                self.moments[:, index] = torch.where(active[:, None], moment, self.moments[:, index])
        if self.method.keep == "average":
            self.memory += (self.steps_before + step) * change
        if self.method.pockets_each_update:
            self.consider(self.merit())

    def optimize(self, direction: Tensor, factor: Tensor, step: int) -> list[Tensor]:
        """The new weights, then the new state."""
        graph, scoring = self.method.step, self.scoring
        known = {
            "weight": self.units,
            "direction": direction,
            "rate": self.models.rate[:, None] * factor,
            "step": factor.new_full((), self.steps_before + step + 1),
            "is_bias": torch.arange(scoring.width, device=factor.device) == scoring.features,
            **dict(zip(scoring.states, self.moments.unbind(1), strict=True)),
            **self.options,
        }
        for name in graph.sums:
            known[name] = total(graph(self.lowering, known, name).expand_as(direction))[:, None]
        return [
            each.clone()
            for each in lower([graph.outputs[name] for name in ("weight", *scoring.states)], self.lowering, known)
        ]

    def order(self) -> Tensor:
        """[model, position]: the sample that each model sees at each position. See `seeding.pick`."""
        positions = torch.arange(self.samples, device=self.chosen.device)
        if self.method.order == "fixed":
            return positions[None]
        keys, stream = self.job.key[self.chosen].unique_consecutive(return_inverse=True)
        epoch_keys = seeding.bits(keys, torch.full_like(keys, self.epoch * (self.method.order != "shuffled_once")))[
            :, None
        ]
        if self.method.order == "random":
            return seeding.pick(epoch_keys, positions, self.samples)[stream]
        picks = seeding.pick(epoch_keys, positions, positions + 1)
        order = torch.zeros_like(picks)
        for i, j in enumerate(picks.split(1, dim=1)):
            order[:, i, None] = order.gather(1, j)
            order.scatter_(1, j, i)
        return order[stream]

    def respond(self, indices: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """Those samples' x, and the rule's g for each."""
        x, quantities = self.look_at(self.job.train, indices)
        rate, norm = self.models.rate[:, None] * factor, self.job.norms[self.models.draw[:, None], indices]
        return x, self.evaluate(self.method.rule, {**quantities, "rate": rate, "norm": norm})

    def merit(self) -> Tensor:
        assert self.method.merit
        scoring = replace(self.scoring, loss=self.method.merit)
        return Perceptrons(scoring, self.judged_models, self.units).measure(self.job.judged).loss

    def consider(self, merit: Tensor) -> None:
        better = merit < self.record
        self.record = torch.where(better, merit, self.record)
        if self.method.keep == "pocket":
            self.memory = torch.where(better[:, None], self.units, self.memory)

    def write_trail(self, slot: int) -> None:
        watch = self.job.watch[self.chosen]
        for name, values in self.chunk.trail._asdict().items():
            values[watch[watch >= 0], slot] = getattr(self, name)[watch >= 0]

    def judge(self) -> tuple[Tensor, Tensor]:
        """Each model's last failure and its status, at the epoch's end."""
        job, method, chosen, unit, updates = self.job, self.method, self.chosen, self.models.unit, self.recent
        if method.checks_unseen:
            for block in parts(torch.arange(self.samples, device=chosen.device), self.units.numel()):
                updates = updates + (self.respond(block, self.factors[-1])[1] != 0).sum(1)
        measures, change = self.measure(job.loss_set), self.units - self.state.units[chosen]
        known = {
            "updates": updates,
            "loss": measures.loss,
            "error": measures.error,  # `loss_set` differs from the training set only if the test is on the loss
            "movement": (unit * total(change * change).sqrt()).double(),
            "goal": job.goal[chosen],
            "record": self.record,
        }
        if method.ridge:
            weights = self.units[:, : self.scoring.features]
            known["loss"] = measures.loss + (self.options[method.ridge][:, 0] * total(weights * weights)).double()
        if method.merit:
            known["merit"] = self.merit()
            self.consider(known["merit"])
        passed, finite = (
            method.stop(self.lowering, known) & (self.idle == 0),
            (unit[:, None] * self.units).isfinite().all(1),
        )
        is_spent = self.epoch + 1 == job.max_epochs or self.steps_before + self.steps >= job.max_steps
        failed_at = stopping.last_failure(torch, passed, self.epoch + 1, self.state.failed_at[chosen])
        streak, last = self.epoch + 1 - failed_at, (self.updates >= job.max_updates) | is_spent
        return failed_at, stopping.verdict(torch, streak, job.hold, finite, measures.loss, job.ceiling[chosen], last)


def _select(models: Models, chosen: Tensor) -> Models:
    return Models(*(values[chosen] for values in models))


def _divide(values: Tensor, count: int) -> Tensor:
    """On a GPU, torch would multiply by a plain number's reciprocal, which rounds differently."""
    return values / values.new_full((), count)
