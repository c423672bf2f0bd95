"""`PerceptronBatch`: many independent perceptrons as one torch module."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Number
from typing import Any, Self

import numpy as np
import torch

from perceptron_lab import configuration, saving
from perceptron_lab.backends import open_backend
from perceptron_lab.backends.contract import Backend
from perceptron_lab.backends.devices import resolve_device
from perceptron_lab.datasets.record import Samples, Streams
from perceptron_lab.datasets.sparse import SparseDraws
from perceptron_lab.datasets.tabular.encoding import Encoder
from perceptron_lab.datasets.tabular.targets import targets_from
from perceptron_lab.engine import checks
from perceptron_lab.engine.inits import SCALE, starting_weights
from perceptron_lab.engine.job import to_units
from perceptron_lab.engine.keywords import from_keywords
from perceptron_lab.engine.problem import Problem
from perceptron_lab.engine.run import Run
from perceptron_lab.errors import InputError
from perceptron_lab.formulas import Array
from perceptron_lab.inputs import as_features, in_order_of, largest_size, name_of, on_host, with_weights
from perceptron_lab.keys import Key, whole
from perceptron_lab.learning import stopping
from perceptron_lab.learning.learner import LEARNER_GROUPS
from perceptron_lab.migrations.modules import upgrade_extra_state
from perceptron_lab.task import Task

PROGRESS = "progress_"  # begins the name of each buffer that only `partial_fit` needs
FEATURES = Key(None, whole(1, 2**31 - 1), "The features of a sample.")
CLASSES = Key(None, whole(0, 1e6, None), "How many classes there are, or 0 for regression.")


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
    order="fixed"`. `lr`, `seed`, `tol`, `scale` and the numbers of the rule, optimizer and penalty take one value,
    or one for each model. `rule`, `optimizer`, `penalty`, `init` and `schedule` may be functions, and `rule` a `Rule`.
    `eager=True` trains with plain torch operations, not compiled kernels.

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

    @_on_this_thread()
    def __init__(
        self,
        features: int,
        lr: Any = 0.1,
        *,
        classes: int | None = None,
        device: str | torch.device = "cpu",
        dtype: str | torch.dtype = "float64",
        threads: int | None = None,
        eager: bool = False,
        **keywords: Any,
    ):
        super().__init__()
        self.features: int = FEATURES.checked("features", features)
        self.classes: int | None = CLASSES.checked("classes", classes)
        self.threads, self.eager = configuration.checked("threads", threads), eager
        keywords = {name: on_host(value) for name, value in {"lr": lr, **keywords}.items()}
        self.learner, _, self._numbers = from_keywords(keywords | {"dtype": name_of(dtype)})
        self.labels: list[Any] | None = None  # of the classes, once known; empty for regression
        self.columns: list[Any] | None = None  # of the DataFrame that it was first fitted on
        self.encoder: Encoder | None = None  # from raw data to features, for a sweep's row

        place = resolve_device(configuration.checked("device", str(device)), self.features)
        self.register_buffer(
            "lr", torch.tensor(self._numbers.pop("lr"), dtype=getattr(torch, self.learner.dtype), device=place)
        )
        self.register_buffer("seed", torch.tensor(self._numbers.pop("seed"), device=place))
        for name in ("epochs", "updates", "status_code"):
            self.register_buffer(name, torch.zeros_like(self.seed))
        heads = Task(self.classes or 0).heads
        if self.learner.init.has_function:
            self._start_afresh(heads)
        else:  # stored weights are about to be put in; without them, `begin` asks for the function
            self._set_weights(self.lr.new_zeros((len(self.lr), heads, self.features)))

    def save(self, path: saving.Location) -> None:
        """Everything, the encoding of raw data too. Of a function of your own, only the name is kept."""
        parts = {}
        for group in LEARNER_GROUPS:
            part = getattr(self.learner, group)
            parts[group] = {"name": part.name, "options": part.values, "is_own": part.is_own}
        keywords = {key: getattr(self.learner, key) for key in self.learner.plain_keys()} | {
            "dtype": name_of(self.lr.dtype)
        }
        buffers = {name: each.cpu() for name, each in self.named_buffers() if not name.startswith(PROGRESS)}
        contents = {name: getattr(self, name) for name in ("features", "classes", "labels", "columns", "encoder")}
        contents |= {
            "parts": parts,
            "keywords": keywords | self._numbers | {name: buffers[name] for name in ("lr", "seed")},
        }
        progress = {name: each.cpu() for name, each in self._progress().items()}
        saving.write(path, contents | {"buffers": buffers, "progress": progress})

    @classmethod
    def load(cls, path: saving.Location, *, name: str | None = None, **own: Any) -> Self:
        """On the CPU. To train on with a function of your own, give it again, as in `rule=huber`.

        `name` chooses among several modules that version 0.1.0 kept in one file.
        """
        if unknown := own.keys() - LEARNER_GROUPS.keys():
            raise InputError(f"load takes no {min(unknown)}. It takes name, {', '.join(LEARNER_GROUPS)}.")
        stored = saving.read(path, name)
        for group, part in stored["parts"].items():
            registry = LEARNER_GROUPS[group]
            stored["keywords"][group] = registry.stored_part(
                part["name"], part["options"], part["is_own"], own.get(group)
            )
        module = cls(stored["features"], classes=stored["classes"], **stored["keywords"])
        for buffer_name, buffer in stored["buffers"].items():
            module.register_buffer(buffer_name, buffer)
        module.labels, module.columns, module.encoder = stored["labels"], stored["columns"], stored["encoder"]
        module._set_progress(stored["progress"])
        return module

    @property
    def status(self) -> np.ndarray:
        """`converged`, `diverged` or `max_epochs` for each model; `running` before `fit`."""
        return np.array(stopping.STATUS_NAMES)[self.status_code.cpu().numpy()]

    @torch.no_grad()
    @_on_this_thread()
    def forward(self, x: Any) -> torch.Tensor:
        """Scores [model, sample], or [model, sample, class], for x [sample, feature] or [model, sample, feature]."""
        x, unit = self._features(x), (self.lr if self.learner.is_plain else torch.ones_like(self.lr))[:, None, None]
        units = to_units(torch, self._weights(), unit)  # as in training, so that a tie there is a tie here
        if isinstance(x, SparseDraws):
            by_head = torch.from_numpy(x.matrix @ units.flatten(0, 1)[:, :-1].T.numpy()).to(units)
            products = by_head.unflatten(1, units.shape[:2]).transpose(0, 1)
        else:
            products = x.to(units) @ units[..., :-1].mT
        scores = (products + units[:, None, :, -1]) * unit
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
            chosen = (scores >= 0 if self.learner.rule.tie == "positive" else scores > 0).long()
        labels = self.labels or (list(range(scores.shape[-1])) if scores.ndim == 3 else [-1, 1])
        if not all(isinstance(label, Number) for label in labels):
            return np.array(labels, dtype=object)[chosen.cpu().numpy()]
        return torch.as_tensor(np.array(labels), device=chosen.device)[chosen]

    @_on_this_thread()
    def fit(self, x: Any, y: Any, sample_weight: Any = None, validation: tuple[Any, Any] | None = None) -> Self:
        """Train each model from its present weights until it stops. x and y may have a leading model axis.

        Only the weights carry over from earlier training: counts, the schedule, the optimizer's state, the average and
        the pocket begin again. `validation` is (x, y), for `keep="best_validation"` and `stop="patience"`.
        """
        problem, labels = self._problem(x, y, sample_weight, validation, self.labels)
        order = self._training_order(problem)
        return self._adopt(self.begin(problem, order=order).finish(), order, labels, x)

    @_on_this_thread()
    def partial_fit(self, x: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train each model for one more epoch, on these samples, carrying on every kind of state.

        `classes` lists all the labels, where the first samples may lack some. Only `fit` heeds stop tests and budgets.
        """
        if self.learner.class_weight:
            raise InputError("class_weight=balanced needs all the samples at once. Give sample_weight to partial_fit.")
        if self.learner.validates:
            raise InputError("keep=best_validation and stop=patience need validation rows, which only fit takes.")
        known = self._first_labels(on_host(y), classes) if self.labels is None else self.labels
        if sample_weight is not None and not np.asarray(on_host(sample_weight)).any():
            return self._declared(x, y, known)
        problem, labels = self._problem(x, y, sample_weight, None, known)
        order = self._training_order(problem)
        run = self.begin(problem, order=order, stop="never", max_steps=None, max_updates=None)
        progress = self._progress() or self._progress_from_counts(problem.heads)
        return self._adopt(run.add_epoch({name: each[order] for name, each in progress.items()}), order, labels, x)

    def _declared(self, x: Any, y: Any, known: list[Any] | None) -> Self:
        """Samples that all weigh 0 teach nothing, but they are checked, and may make the classes known."""
        problem, labels = self._problem(x, y, None, None, known)
        if self.labels is None and not self.learner.init.traits.needs_data:  # whose start is still to be found
            self.begin(problem)
            self.labels = labels
        return self

    def _progress_from_counts(self, heads: int) -> dict[str, torch.Tensor]:
        """A sweep's row has only its counts. Where an optimizer or `keep` would need more, a new run begins."""
        counts = {"epochs": self.epochs, "total_updates": self.updates, "status": self.status_code}
        progress = {name: each[:, None].repeat(1, heads) for name, each in counts.items()}
        progress["total_updates"][:, 1:] = 0  # a row's are the sum of its heads'
        was_cut_short = self.learner.max_steps or self.learner.max_updates  # so that its epochs do not tell its steps
        if self.learner.state_names() or self.learner.keep != "last" or was_cut_short:
            progress["epochs"].zero_()
            progress["total_updates"].zero_()
        return progress

    @_on_this_thread()
    def begin(
        self,
        problem: Problem,
        draws: Array = None,
        watched: np.ndarray | None = None,
        order: Any = np.s_[:],
        **changes: Any,
    ) -> Run:
        """The training of these models, not yet started. It is the one way in, for `fit` and for sweeps.

        `draws` gives each model's draw of the data, and `watched` whether its history is kept.
        """
        count, is_fresh = len(self.lr), bool(problem.later_epochs)
        learner = self.learner.suited_to(problem.classes, is_fresh, dtype=problem.dtype, **changes)
        checks.check_suits(
            learner, (problem.samples, problem.features), problem.classes, "validation" in problem.held_out, is_fresh
        )
        problem = problem if learner.is_plain else problem.dense()
        if draws is None:
            draws = torch.arange(count, device=self.seed.device) * (problem.draws > 1)
        is_unstarted = problem.narrowing or learner.init.traits.needs_data or not learner.init.has_function
        if self.labels is None and (is_unstarted or problem.heads != self.bias[0].numel()):
            self._start_afresh(problem.heads, problem, draws)
        rows = self._numbers | {"lr": self.lr, "seed": self.seed, "draw": draws}
        start = self._weights()[order][..., : self.features + learner.fit_bias]
        watched = np.zeros(count, bool) if watched is None else watched
        return Run(problem, learner, {key: each[order] for key, each in rows.items()}, start, watched)

    def _first_labels(self, y: Any, classes: Any) -> list[Any] | None:
        """A stream may begin with a sample or two, whose targets would pass for classes."""
        if classes is not None:
            return targets_from(on_host(classes), len(classes), True, None)[1]
        fits_numbers = not self.classes and self.learner.rule.loss and not self.learner.loss.needs_classes
        return [] if fits_numbers and np.asarray(y).dtype.kind == "f" and np.any(np.asarray(y) % 1) else None

    def _problem(
        self, x: Any, y: Any, weight: Any, validation: Any, known: list[Any] | None
    ) -> tuple[Problem, list[Any]]:
        dtype = configuration.checked("dtype", name_of(self.lr.dtype))
        (train, labels), held_out = self._samples(x, y, weight, known), {}
        if validation:
            its_x = validation[0] if self.encoder else in_order_of(list(getattr(x, "columns", ())), validation[0])
            held_out["validation"] = self._samples(its_x, validation[1], None, labels)[0]
        if any(len(each.y) != len(train.y) for each in held_out.values()):
            raise InputError("Where each model has training data of its own, it needs validation data of its own too.")
        checks.check_rates(self.lr, dtype)
        return Problem(self._backend(), train, len(labels), dtype, held_out, bool(self.learner.class_weight)), labels

    def _samples(self, x: Any, y: Any, weight: Any, known: list[Any] | None) -> tuple[Samples, list[Any]]:
        x, needs_classes = self._features(x), self.learner.rule.loss and self.learner.loss.needs_classes
        targets, labels = targets_from(on_host(y), self.classes, bool(needs_classes), known)
        if self.classes and self.classes != len(labels):
            raise InputError(f"The module was made with classes={self.classes}, but y has {len(labels)}.")
        shape = x.matrix.shape if isinstance(x, SparseDraws) else tuple(x.shape)
        if targets.shape not in (shape[:-1], shape[-2:-1]) or not targets.size:
            raise InputError(f"x has shape {shape}, so y needs a label for each row, not shape {targets.shape}.")
        if not math.isfinite(largest := largest_size(x)):
            raise InputError("x holds NaN or infinite values. Fill them in, or drop their rows.")
        start = 0.0
        if self.labels is None:
            ends = (end for each in (self.weight, self.bias) for end in each.reshape(len(self.lr), -1).aminmax(dim=1))
            start = largest_size(torch.stack([*ends]).double() / self.lr)
        checks.check_in_range(name_of(self.lr.dtype), largest, 1.0 if labels else np.abs(targets).max(), start)
        draws: Any = x
        if isinstance(x, torch.Tensor):
            draws = (x if self.eager or x.is_cuda else x.numpy()).reshape(-1, *shape[-2:])
        samples = Samples(draws, np.broadcast_to(targets, draws.shape[:2]))
        if weight is not None:
            samples = with_weights(samples, checks.checked_weights(on_host(weight), targets.shape))
        return samples, labels

    def _training_order(self, problem: Problem) -> Any:
        """Models that share a seed see the samples in one order, and train fastest side by side."""
        is_sorted = problem.draws > 1 or (self.seed[1:] >= self.seed[:-1]).all()
        return np.s_[:] if is_sorted else on_host(self.seed.argsort(stable=True))

    def _adopt(self, run: Run, order: Any, labels: list[Any], x: Any) -> Self:
        back = order if isinstance(order, slice) else order.argsort()
        self.take(*({name: each[back] for name, each in own.items()} for own in (run.outcome(), run.progress())))
        self.labels, self.columns = labels, self.columns or list(getattr(x, "columns", ())) or None
        return self

    def _progress(self) -> dict[str, torch.Tensor]:
        """See `Run.progress`. It is held in buffers, so that it follows the module's device and dtype."""
        buffers = self.named_buffers(remove_duplicate=False)
        return {name.removeprefix(PROGRESS): each for name, each in buffers if name.startswith(PROGRESS)}

    def _set_progress(self, progress: Mapping[str, Array]) -> None:
        for name in self._progress():
            delattr(self, PROGRESS + name)
        for name, values in progress.items():
            values = torch.as_tensor(values)
            like = self.lr if values.is_floating_point() else self.seed
            self.register_buffer(PROGRESS + name, values.to(like), persistent=False)

    def get_extra_state(self) -> Any:
        encodes = bool(self.encoder and self.encoder.changes_values)
        are_plain = all(type(name) in saving.PLAIN for name in self.columns or ())  # or torch.load would refuse them
        own = {"labels": self.labels, "columns": self.columns if are_plain else None, "encodes": encodes}
        return own | {"progress": self._progress(), "kept_by": [self.learner.optimizer.name, self.learner.keep]}

    def set_extra_state(self, state: Any) -> None:
        state = upgrade_extra_state(state)
        if state["encodes"] and not self.encoder:
            raise InputError(
                "These weights are for standardized, filled or one-hot features, and a state_dict lacks that step. "
                "Use perceptron_lab.load(DIR).model(row), or keep the module with its own `save`."
            )
        self.labels, self.columns = state["labels"], state["columns"]
        is_alike = state["kept_by"] == self.get_extra_state()["kept_by"]
        self._set_progress(state["progress"] if is_alike else {})

    def extra_repr(self) -> str:
        return f"models={len(self.lr)}, features={self.features}, rule={self.learner.rule.name}"

    def _backend(self) -> Backend:
        return open_backend(str(self.lr.device), self.features, self.threads, self.eager)

    def _features(self, x: Any) -> torch.Tensor | SparseDraws:
        if self.encoder:
            x = self.encoder.transform(x)
        elif self.columns:
            x = in_order_of(self.columns, x)
        return as_features(x, len(self.lr), self.features, self.lr.device)

    def _weights(self) -> torch.Tensor:
        """[model, head, feature + 1], with the bias last."""
        joined = self.weight.new_empty((*self.bias.shape, self.features + 1))  # torch.cat is several times slower
        joined[..., :-1], joined[..., -1] = self.weight, self.bias
        return joined.reshape(len(self.lr), -1, self.features + 1)

    def _set_weights(self, weights: Any) -> None:
        """From [model, head, weight]."""
        weights = torch.as_tensor(weights).to(self.lr).squeeze(1)
        has_bias = weights.shape[-1] > self.features
        self.register_buffer("weight", weights[..., : self.features].contiguous())
        self.register_buffer("bias", weights[..., -1].clone() if has_bias else torch.zeros_like(weights[..., -1]))

    def _start_afresh(self, heads: int, problem: Problem | None = None, draws: Array = None) -> None:
        # A start that depends on the data goes with a draw; any other goes with a seed.
        kinds = torch.as_tensor(draws).to(self.seed) if problem and problem.draws > 1 else self.seed
        distinct, places = kinds.unique_consecutive(return_inverse=True)
        seeds = on_host(distinct.scatter(0, places, self.seed))
        backend = self._backend()
        by_seed = starting_weights(self.learner, Streams(backend, seeds), self.features, heads, problem)
        weights = by_seed[backend.asarray(places)]
        if SCALE in self._numbers:
            weights = weights * backend.asarray(self._numbers[SCALE])[:, None, None]
        self._set_weights(weights)

    def take(self, results: Mapping[str, Array], progress: Mapping[str, Array] | None = None) -> None:
        """Become the models of a run's `outcome`."""
        self._set_progress(progress or {})
        self._set_weights(results["weights"])
        for buffer, name in ((self.epochs, "epochs"), (self.updates, "updates"), (self.status_code, "status")):
            buffer.copy_(torch.as_tensor(results[name]))
