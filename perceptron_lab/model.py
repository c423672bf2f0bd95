"""`PerceptronBatch`: many independent perceptrons as one torch module."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Number
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import torch

from perceptron_lab import keys, stopping
from perceptron_lab.backends import open_backend
from perceptron_lab.backends.contract import Backend
from perceptron_lab.backends.devices import resolve_device
from perceptron_lab.datasets.record import Samples, Streams
from perceptron_lab.datasets.tabular.encoding import Encoder
from perceptron_lab.datasets.tabular.targets import targets_from
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Formula
from perceptron_lab.training.inits import Start
from perceptron_lab.training.job import Rows, to_units
from perceptron_lab.training.keywords import from_keywords
from perceptron_lab.training.problem import Problem
from perceptron_lab.training.recipe import Recipe, Rule
from perceptron_lab.training.run import Run


@contextmanager
def _on_this_thread() -> Iterator[None]:
    """torch's own threads hang in a forked process, and would spin on the cores that the kernels need."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class PerceptronBatch(torch.nn.Module):
    """Perceptrons with a leading model axis, trained by a hand-written rule and never by autograd.

    Keywords are a sweep's keys without their group: `rule="hinge", margin=0.5, init="uniform", scale=0.1,
    order="fixed"`. `lr`, `seed`, `tol`, `scale` and the rule's numbers take one value, or one for each model.
    `rule` may be a function or a `Rule`. `eager=True` trains with plain torch operations, not compiled kernels.

    `classes` is how many there are, or 0 for regression. Left out, `fit` finds it, and asks if the labels could
    be either.

    `weight` is [model, feature] and `bias` is [model]. With more than two classes they are [model, class, feature]
    and [model, class]. After `fit`, `epochs`, `updates` and `status` tell how each model fared.
    """

    weight: torch.Tensor
    bias: torch.Tensor
    lr: torch.Tensor
    seed: torch.Tensor
    epochs: torch.Tensor
    updates: torch.Tensor
    status_code: torch.Tensor
    columns: list[Any] | None = None  # of the DataFrame that it was first fitted on
    _progress: Mapping[str, np.ndarray] = MappingProxyType({})  # see `Run.progress`

    @_on_this_thread()
    def __init__(
        self,
        features: int,
        lr: Any = 0.1,
        *,
        rule: str | Formula | Rule = "perceptron",
        classes: int | None = None,
        device: str | torch.device = "cpu",
        dtype: str | torch.dtype = "float64",
        threads: int | None = None,
        eager: bool = False,
        **keywords: Any,
    ):
        super().__init__()
        self.features: int = keys.checked("dataset.features", features)
        self.classes: int | None = keys.checked("classes", classes)
        self.threads, self.eager = keys.checked("threads", threads), eager
        keywords = {name: _on_host(value) for name, value in {"lr": lr, **keywords}.items()}
        self.recipe, self._init, self._numbers = from_keywords(Rule.of(rule), keywords | {"dtype": _name_of(dtype)})
        self.labels: list[Any] | None = None  # of the classes, once known; empty for regression
        self.encoder: Encoder | None = None  # from raw data to features, for a sweep's row

        real = getattr(torch, self.recipe.dtype)
        self.register_buffer("lr", torch.tensor(self._numbers.pop("lr"), dtype=real))
        self.register_buffer("seed", torch.tensor(self._numbers.pop("seed")))
        for name in ("epochs", "updates", "status_code"):
            self.register_buffer(name, torch.zeros_like(self.seed))
        self._start_afresh(heads=self.classes if self.classes and self.classes > 2 else 1)
        self.to(resolve_device(keys.checked("device", str(device)), self.features))

    @classmethod
    def trained(cls, recipe: Recipe, features: int, rows: Rows, results: Mapping[str, np.ndarray]) -> Self:
        """The models of some rows, from their `Run.results`."""
        numbers: dict[str, Any] = {"lr": rows.lr, "seed": rows.seed, "tol": rows.tol, **rows.options}
        module = cls(features, rule=recipe.rule, init="zeros", dtype=recipe.dtype, **numbers)
        module.recipe = recipe
        module._take(results)
        return module

    @property
    def status(self) -> np.ndarray:
        """`converged`, `diverged` or `max_epochs` for each model; `running` before `fit`."""
        return np.array(stopping.STATUS_NAMES)[self.status_code.cpu().numpy()]

    @torch.no_grad()
    @_on_this_thread()
    def forward(self, x: Any) -> torch.Tensor:
        """Scores [model, sample], or [model, sample, class], for x [sample, feature] or [model, sample, feature]."""
        x, rate = self._features(x).to(self.lr), self.lr[:, None, None]
        units = to_units(torch, self._weights(), rate)  # as in training, so that a tie there is a tie here
        scores = (x @ units[..., :-1].mT + units[:, None, :, -1]) * rate
        return scores if self.weight.ndim == 3 else scores[..., 0]

    @_on_this_thread()
    def predict(self, x: Any) -> torch.Tensor | np.ndarray:
        """[model, sample], in the labels that `fit` was given: a tensor, or an array if they are not numbers."""
        scores = self(x)
        if self.labels == []:
            return scores
        if scores.ndim == 3:
            chosen = scores.argmax(-1)
        else:
            chosen = (scores >= 0 if self.recipe.rule.tie == "positive" else scores > 0).long()
        labels = self.labels or (list(range(scores.shape[-1])) if scores.ndim == 3 else [-1, 1])
        if not all(isinstance(label, Number) for label in labels):
            return np.array(labels, dtype=object)[chosen.cpu().numpy()]
        return torch.as_tensor(np.array(labels), device=chosen.device)[chosen]

    def fit(self, x: Any, y: Any) -> Self:
        """Train each model from its present weights until it stops. x and y may have a leading model axis.

        Only the weights carry over from earlier training: counts, the schedule, the average and the pocket begin again.
        """
        return self._train(x, y, self.recipe, lambda run, order: run.finish())

    def partial_fit(self, x: Any, y: Any, classes: Any = None) -> Self:
        """Train each model for one more epoch, on these samples, carrying on every count, schedule, average and pocket.

        `classes` lists all the labels, where the first samples may lack some.
        """
        counts = {"epochs": self.epochs, "updates": self.updates, "status": self.status_code}

        def add_epoch(run: Run, order: Any) -> Run:
            progress = self._progress or {
                name: _on_host(each).repeat(run.problem.heads).reshape(len(each), -1) for name, each in counts.items()
            }
            if not self._progress:
                progress["updates"][:, 1:] = 0  # a row's are the sum of its heads'
            return run.add_epoch({name: each[order] for name, each in progress.items()})

        return self._train(x, y, replace(self.recipe, stop="never"), add_epoch, classes)

    @_on_this_thread()
    def _train(self, x: Any, y: Any, recipe: Recipe, train: Callable[[Run, Any], Run], declared: Any = None) -> Self:
        columns, x, known = list(getattr(x, "columns", ())), self._features(x), self.labels
        if known is None and declared is not None:
            known = targets_from(_on_host(declared), len(declared), True, None)[1]
        targets, labels = targets_from(_on_host(y), self.classes, recipe.rule.needs_classes, known)
        if self.classes and self.classes != len(labels):
            raise InputError(f"The module was made with classes={self.classes}, but y has {len(labels)}.")
        if targets.shape not in (x.shape[:-1], x.shape[-2:-1]) or not targets.size:
            raise InputError(
                f"x has shape {tuple(x.shape)}, so y needs a label for each row, not shape {targets.shape}."
            )
        if not math.isfinite(largest := _largest(x)):
            raise InputError("x holds NaN or infinite values. Fill them in, or drop their rows.")
        dtype = keys.checked("dtype", _name_of(self.lr.dtype))
        recipe = replace(recipe, rule=recipe.rule.suited_to(len(labels)), dtype=dtype)
        recipe.check_suits(len(labels))
        keys.check_fits_dtype(self.lr.cpu().numpy(), recipe.dtype)
        start_in_units = _largest(self._weights().nan_to_num().double() / self.lr[:, None, None]) * (
            self.labels is None
        )
        recipe.check_in_range(largest, 1.0 if labels else np.abs(targets).max(), start_in_units)

        backend = self._backend()
        x = x if self.eager or x.is_cuda else x.numpy()
        draws = x.reshape(-1, *x.shape[-2:])
        samples = Samples(draws, np.broadcast_to(targets, draws.shape[:2]))
        problem = Problem(backend, samples, None, len(labels), recipe.dtype)
        recipe.check_solvable(problem.samples, problem.features, problem.heads)
        if self.labels is None and (problem.heads != self._weights().shape[1] or self._init["name"] == "least_squares"):
            self._start_afresh(problem.heads, problem)

        # Models that share a seed see the samples in one order, and train fastest side by side.
        seeds, count = self.seed.cpu().numpy(), len(self.seed)
        order = slice(None) if len(draws) > 1 or (seeds[1:] >= seeds[:-1]).all() else seeds.argsort(kind="stable")
        start = self._weights()[order][..., : self.features + recipe.fit_bias]
        rows = Rows(
            seed=seeds[order],
            draw=np.arange(count) * (len(draws) > 1),
            lr=self.lr.cpu().numpy()[order],
            tol=self._numbers["tol"][order],
            options={name: self._numbers[name][order] for name in recipe.rule.numbers()},
            start=start if isinstance(x, torch.Tensor) else start.numpy(),
            watched=np.zeros(count, bool),
        )
        run, back = train(Run(problem, recipe, rows), order), order if isinstance(order, slice) else order.argsort()
        self._take({name: each[back] for name, each in run.results(measured=False).items()})
        self._progress = {name: each[back] for name, each in run.progress().items()}
        self.labels, self.columns = labels, self.columns or columns or None
        return self

    def get_extra_state(self) -> Any:
        progress = {name: torch.from_numpy(each) for name, each in self._progress.items()}
        encodes = bool(self.encoder and self.encoder.changes_values)
        return {"labels": self.labels, "encodes": encodes, "progress": progress}

    def set_extra_state(self, state: Any) -> None:
        if state["encodes"] and not self.encoder:
            raise InputError(
                "These weights are for standardized, filled or one-hot features, and a state_dict lacks that step. "
                "Use perceptron_lab.load(DIR).model(row), or save the whole module with torch.save."
            )
        self.labels = state["labels"]
        self._progress = {name: _on_host(each) for name, each in state.get("progress", {}).items()}

    def extra_repr(self) -> str:
        return f"models={len(self.lr)}, features={self.features}, rule={self.recipe.rule.name}"

    def _backend(self) -> Backend:
        return open_backend(str(self.lr.device), self.features, self.threads, self.eager)

    def _features(self, x: Any) -> torch.Tensor:
        if self.encoder:
            x = self.encoder.transform(x)
        elif self.columns and list(names := getattr(x, "columns", ())) != self.columns and {*names} == {*self.columns}:
            x = x[self.columns]
        try:
            x = (
                x.detach()
                if isinstance(x, torch.Tensor)
                else torch.from_numpy(np.require(_floats(x), None, ["C", "W"]))
            )
        except (ValueError, TypeError):
            raise InputError("x must hold only numbers. `perceptron_lab.sweep` can encode nominal columns.") from None
        if x.ndim < 2 or x.shape[-1] != self.features or x.shape[:-2] not in ((), self.lr.shape):
            raise InputError(
                f"x must be [sample, {self.features}] or [{len(self.lr)}, sample, {self.features}], "
                f"but has shape {tuple(x.shape)}."
            )
        return x.to(self.lr.device, None if x.dtype in (torch.float32, torch.float64) else torch.float64)

    def _weights(self) -> torch.Tensor:
        """[model, head, feature + 1], with the bias last."""
        return torch.cat([self.weight, self.bias[..., None]], -1).reshape(len(self.lr), -1, self.features + 1)

    def _set_weights(self, weights: Any) -> None:
        """From [model, head, weight]."""
        weights = torch.as_tensor(weights).to(self.lr).squeeze(1)
        has_bias = weights.shape[-1] > self.features
        self.register_buffer("weight", weights[..., : self.features].contiguous())
        self.register_buffer("bias", weights[..., -1].clone() if has_bias else torch.zeros_like(weights[..., -1]))

    def _start_afresh(self, heads: int, problem: Problem | None = None) -> None:
        seeds, places = self.seed.cpu().numpy(), np.arange(len(self.seed))
        if not problem or problem.draws == 1:
            seeds, places = np.unique(seeds, return_inverse=True)
        start = Start(Streams(self._backend(), seeds), self.features, heads, self.recipe.fit_bias, problem)
        self._set_weights(start.for_rows(self._init, places, self._numbers.get("scale")))

    def _take(self, results: Mapping[str, np.ndarray]) -> None:
        self._set_weights(results["weights"])
        for buffer, name in ((self.epochs, "epochs"), (self.updates, "updates"), (self.status_code, "status")):
            buffer.copy_(torch.from_numpy(results[name]))


def _largest(values: torch.Tensor) -> float:
    """In size; NaN if any is."""
    return torch.stack(values.aminmax()).abs().max().item()


def _name_of(dtype: str | torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _on_host(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def _floats(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return array if array.dtype in (np.float32, np.float64) else array.astype(float)
