"""`PerceptronBatch`: many independent perceptrons as one torch module."""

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
from perceptron_lab.inputs import (
    as_features,
    as_samples,
    checked_size,
    columns_of,
    in_order_of,
    largest_size,
    name_of,
    on_host,
    with_weights,
)
from perceptron_lab.keys import Key, whole
from perceptron_lab.learning import stopping
from perceptron_lab.learning.learner import LEARNER_GROUPS, Learner
from perceptron_lab.migrations.modules import upgrade_extra_state, upgrade_pickled_module
from perceptron_lab.registry import Part
from perceptron_lab.task import Task

PROGRESS = "progress_"  # begins the name of each buffer that only `partial_fit` needs
FEATURES = Key(None, whole(1, 2**31 - 1), "The features of a sample.")
CLASSES = Key(None, whole(0, 1e6, None), "How many classes there are, or 0 for regression.")
AS_THEY_ARE = slice(None)  # an order of the models

type Labels = list[Any]  # of the classes; empty for regression
type Order = slice | np.ndarray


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
    order="fixed"`. `lr`, `seed`, `tol`, a built-in start's `scale` and the numbers of the rule, optimizer and penalty
    take one value, or one for each model. `rule`, `optimizer`, `penalty`, `init` and `schedule` may be functions, and
    `rule` a `Rule`. `eager=True` trains with plain torch operations, not compiled kernels.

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
        lr: Any = Learner.lr,
        *,
        classes: int | None = None,
        device: str | torch.device = "cpu",
        dtype: str | torch.dtype = Learner.dtype,
        threads: int | None = None,
        eager: bool = False,
        **keywords: Any,
    ):
        super().__init__()
        self.features: int = FEATURES.checked("features", features)
        self.classes: int | None = CLASSES.checked("classes", classes)
        self.threads = configuration.checked("threads", threads)
        self.eager = eager
        keywords = {name: on_host(value) for name, value in {"lr": lr, **keywords}.items()}
        self.learner, self._numbers = from_keywords(keywords | {"dtype": name_of(dtype)})
        self.labels: Labels | None = None  # once they are known
        self.columns: list[Any] | None = None  # of the DataFrame that it was first fitted on
        self.encoder: Encoder | None = None  # from raw data to features, for a sweep's row

        place = resolve_device(configuration.checked("device", str(device)), self.features)
        real = getattr(torch, self.learner.dtype)
        self.register_buffer("lr", torch.tensor(self._numbers.pop("lr"), dtype=real, device=place))
        self.register_buffer("seed", torch.tensor(self._numbers.pop("seed"), device=place))
        for name in ("epochs", "updates", "status_code"):
            self.register_buffer(name, torch.zeros_like(self.seed))
        heads = Task(self.classes or 0).heads
        if self.learner.init.has_function:
            self._start_afresh(heads)
        else:  # stored weights are about to be put in; without them, `begin` asks for the function
            self._set_weights(self.lr.new_zeros((len(self.lr), heads, self.features)))

    @property
    def status(self) -> np.ndarray:
        """`converged`, `diverged` or `max_epochs` for each model; `running` before `fit`."""
        return np.array(stopping.STATUS_NAMES)[self.status_code.cpu().numpy()]

    def extra_repr(self) -> str:
        return f"models={len(self.lr)}, features={self.features}, rule={self.learner.rule.name}"

    # Predicting

    @torch.no_grad()
    @_on_this_thread()
    def forward(self, x: Any) -> torch.Tensor:
        """Scores [model, sample], or [model, sample, class], for x [sample, feature] or [model, sample, feature]."""
        x = self._features(x)
        unit = self.lr if self.learner.is_plain else torch.ones_like(self.lr)
        unit = unit[:, None, None]
        scaled = to_units(torch, self._weights(), unit)  # as in training, so that a tie there is a tie here
        weights = scaled[..., :-1]
        biases = scaled[:, None, :, -1]
        if isinstance(x, SparseDraws):
            by_head = torch.from_numpy(x.matrix @ weights.flatten(0, 1).T.numpy()).to(weights)
            products = by_head.unflatten(1, weights.shape[:2]).transpose(0, 1)
        else:
            products = x.to(weights) @ weights.mT
        scores = (products + biases) * unit
        return scores if self._is_multiclass else scores[..., 0]

    @_on_this_thread()
    def predict(self, x: Any) -> torch.Tensor | np.ndarray:
        """[model, sample], in the labels that `fit` was given: a tensor, or an array if they are not numbers."""
        scores = self(x)
        if self.labels == []:
            return scores
        if self._is_multiclass:
            chosen = scores.argmax(-1)
            labels = self.labels or list(range(scores.shape[-1]))
        else:
            is_positive = scores >= 0 if self.learner.rule.tie == "positive" else scores > 0
            chosen = is_positive.long()
            labels = self.labels or [-1, 1]
        if not all(isinstance(label, Number) for label in labels):
            return np.array(labels, dtype=object)[chosen.cpu().numpy()]
        return torch.as_tensor(np.array(labels), device=chosen.device)[chosen]

    # Training

    @_on_this_thread()
    def fit(self, x: Any, y: Any, sample_weight: Any = None, validation: tuple[Any, Any] | None = None) -> Self:
        """Train each model from its present weights until it stops. x and y may have a leading model axis.

        Only the weights carry over from earlier training: counts, the schedule, the optimizer's state, the average and
        the pocket begin again. `validation` is (x, y), for `keep="best_validation"` and `stop="patience"`.
        """
        problem, labels = self._problem(x, y, sample_weight, validation, self.labels)
        order = self._training_order(problem)
        run = self.begin(problem, order=order).finish()
        return self._adopt(run, order, labels, x)

    @_on_this_thread()
    def partial_fit(self, x: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train each model for one more epoch, on these samples, carrying on every kind of state.

        `classes` lists all the labels, where the first samples may lack some. Only `fit` heeds stop tests and budgets.
        """
        if self.learner.class_weight:
            raise InputError("class_weight=balanced needs all the samples at once. Give sample_weight to partial_fit.")
        if self.learner.validates:
            raise InputError(f"{checks.validating_keys(self.learner)} need validation rows, which only fit takes.")
        known_labels = self._first_labels(on_host(y), classes) if self.labels is None else self.labels
        if sample_weight is not None and not np.asarray(on_host(sample_weight)).any():
            return self._only_note_labels(x, y, known_labels)
        problem, labels = self._problem(x, y, sample_weight, None, known_labels)
        order = self._training_order(problem)
        run = self.begin(problem, order=order, stop="never", max_steps=None, max_updates=None)
        progress = self._progress() or self._progress_from_counts(problem.heads)
        run.add_epoch(_in_order(progress, order))
        return self._adopt(run, order, labels, x)

    @_on_this_thread()
    def begin(
        self,
        problem: Problem,
        draws: Array = None,
        watched: np.ndarray | None = None,
        order: Order = AS_THEY_ARE,
        **changes: Any,
    ) -> Run:
        """Return the training of these models, not yet started. It is the one way in, for `fit` and for sweeps.

        `draws` gives each model's draw of the data, and `watched` whether its history is kept.
        """
        classes = problem.task.classes
        is_fresh = bool(problem.later_epochs)
        learner = self.learner.suited_to(classes, is_fresh, dtype=problem.dtype, **changes)
        shape = (problem.samples, problem.features)
        checks.check_suits(learner, shape, classes, "validation" in problem.held_out, is_fresh)
        if not learner.is_plain:
            problem = problem.dense()
        if draws is None:
            has_a_draw_each = problem.draws > 1
            draws = torch.arange(len(self.lr)).to(self.seed) if has_a_draw_each else torch.zeros_like(self.seed)
        if watched is None:
            watched = np.zeros(len(self.lr), bool)
        if self._start_awaits(problem):
            self._start_afresh(problem.heads, problem, draws)
        rows = self._numbers | {"lr": self.lr, "seed": self.seed, "draw": draws}
        start = self._weights()[order][..., : self.features + learner.fit_bias]
        return Run(problem, learner, _in_order(rows, order), start, watched)

    def take(self, results: Mapping[str, Array], progress: Mapping[str, Array] | None = None) -> None:
        """Become the models of a run's `outcome`."""
        self._set_progress(progress or {})
        self._set_weights(results["weights"])
        self.epochs.copy_(torch.as_tensor(results["epochs"]))
        self.updates.copy_(torch.as_tensor(results["updates"]))
        self.status_code.copy_(torch.as_tensor(results["status"]))

    def _adopt(self, run: Run, order: Order, labels: Labels, x: Any) -> Self:
        """Become the models of a run that had them in this order."""
        back = order if isinstance(order, slice) else order.argsort()
        self.take(_in_order(run.outcome(), back), _in_order(run.progress(), back))
        self.labels = labels
        self.columns = self.columns or columns_of(x) or None
        return self

    def _training_order(self, problem: Problem) -> Order:
        """The models by seed. Those that share one see the samples in one order, and train fastest side by side."""
        if problem.draws > 1 or (self.seed[1:] >= self.seed[:-1]).all():
            return AS_THEY_ARE
        return on_host(self.seed.argsort(stable=True))

    def _start_awaits(self, problem: Problem) -> bool:
        """Whether the starting weights could not be made until this data was known."""
        if self.labels is not None:
            return False
        start = self.learner.init
        has_other_heads = problem.heads != self.bias[0].numel()
        return bool(has_other_heads or problem.narrowing or start.traits.needs_data or not start.has_function)

    def _start_afresh(self, heads: int, problem: Problem | None = None, draws: Array = None) -> None:
        """Set the starting weights. Each is made once: for each draw if there are several, or else for each seed."""
        owners = torch.as_tensor(draws).to(self.seed) if problem and problem.draws > 1 else self.seed
        distinct_owners, places = owners.unique_consecutive(return_inverse=True)
        seeds = on_host(distinct_owners.scatter(0, places, self.seed))
        backend = self._backend()
        by_seed = starting_weights(self.learner, Streams(backend, seeds), self.features, heads, problem)
        weights = by_seed[backend.asarray(places)]
        if SCALE in self._numbers:
            weights = weights * backend.asarray(self._numbers[SCALE])[:, None, None]
        self._set_weights(weights)

    def _only_note_labels(self, x: Any, y: Any, known_labels: Labels | None) -> Self:
        """Samples that all weigh 0 teach nothing, but they are checked, and may make the classes known."""
        problem, labels = self._problem(x, y, None, None, known_labels)
        if self.labels is None and not self.learner.init.traits.needs_data:  # whose start is still to be found
            self.begin(problem)
            self.labels = labels
        return self

    # The data that it is given

    def _features(self, x: Any) -> torch.Tensor | SparseDraws:
        if self.encoder:
            x = self.encoder.transform(x)
        elif self.columns:
            x = in_order_of(self.columns, x)
        return as_features(x, len(self.lr), self.features, self.lr.device)

    def _problem(
        self, x: Any, y: Any, sample_weight: Any, validation: Any, known_labels: Labels | None
    ) -> tuple[Problem, Labels]:
        dtype = configuration.checked("dtype", name_of(self.lr.dtype))
        train, labels = self._samples(x, y, sample_weight, known_labels)
        held_out = {}
        if validation:
            validation_x = validation[0] if self.encoder else in_order_of(columns_of(x), validation[0])
            held_out["validation"], _ = self._samples(validation_x, validation[1], None, labels)
        if any(len(samples.y) != len(train.y) for samples in held_out.values()):
            raise InputError("Where each model has training data of its own, it needs validation data of its own too.")
        checks.check_rates(self.lr, dtype)
        return Problem(self._backend(), train, len(labels), dtype, held_out, bool(self.learner.class_weight)), labels

    def _samples(self, x: Any, y: Any, sample_weight: Any, known_labels: Labels | None) -> tuple[Samples, Labels]:
        features = self._features(x)
        needs_classes = bool(self.learner.rule.loss) and self.learner.loss.needs_classes
        targets, labels = targets_from(on_host(y), self.classes, needs_classes, known_labels)
        if self.classes and self.classes != len(labels):
            raise InputError(f"The module was made with classes={self.classes}, but y has {len(labels)}.")
        samples = as_samples(features, targets, stays_a_tensor=self.eager)
        largest_target = 1.0 if labels else np.abs(targets).max()
        checks.check_in_range(name_of(self.lr.dtype), checked_size(features), largest_target, self._largest_start())
        if sample_weight is not None:
            samples = with_weights(samples, checks.checked_weights(on_host(sample_weight), targets.shape))
        return samples, labels

    def _largest_start(self) -> float:
        """The largest starting weight in units of its rate; or 0, once the module has been trained."""
        if self.labels is not None:
            return 0.0
        extremes: list[torch.Tensor] = []
        for values in (self.weight, self.bias):
            extremes += values.reshape(len(self.lr), -1).aminmax(dim=1)
        return largest_size(torch.stack(extremes).double() / self.lr)

    def _first_labels(self, y: Any, classes: Any) -> Labels | None:
        """The labels, if the first call tells them. Its one or two targets could be numbers that look like classes."""
        if classes is not None:
            _, labels = targets_from(on_host(classes), len(classes), True, None)
            return labels
        may_fit_numbers = not self.classes and self.learner.rule.loss and not self.learner.loss.needs_classes
        targets = np.asarray(y)
        has_fractions = targets.dtype.kind == "f" and np.any(targets % 1)
        return [] if may_fit_numbers and has_fractions else None

    # Its buffers

    @property
    def _is_multiclass(self) -> bool:
        return self.weight.ndim == 3

    def _backend(self) -> Backend:
        return open_backend(str(self.lr.device), self.features, self.threads, self.eager)

    def _weights(self) -> torch.Tensor:
        """[model, head, feature + 1], with the bias last."""
        joined = self.weight.new_empty((*self.bias.shape, self.features + 1))  # torch.cat is several times slower
        joined[..., :-1] = self.weight
        joined[..., -1] = self.bias
        return joined.reshape(len(self.lr), -1, self.features + 1)

    def _set_weights(self, weights: Any) -> None:
        """Set `weight` and `bias` from [model, head, weight]."""
        weights = torch.as_tensor(weights).to(self.lr).squeeze(1)
        has_bias = weights.shape[-1] > self.features
        self.register_buffer("weight", weights[..., : self.features].contiguous())
        self.register_buffer("bias", weights[..., -1].clone() if has_bias else torch.zeros_like(weights[..., -1]))

    def _progress(self) -> dict[str, torch.Tensor]:
        """What `Run.progress` last gave. It is held in buffers, so that it follows the module's device and dtype."""
        buffers = self.named_buffers(remove_duplicate=False)
        return {name.removeprefix(PROGRESS): values for name, values in buffers if name.startswith(PROGRESS)}

    def _set_progress(self, progress: Mapping[str, Array]) -> None:
        for name in self._progress():
            delattr(self, PROGRESS + name)
        for name, values in progress.items():
            values = torch.as_tensor(values)
            like = self.lr if values.is_floating_point() else self.seed
            self.register_buffer(PROGRESS + name, values.to(like), persistent=False)

    def _progress_from_counts(self, heads: int) -> dict[str, torch.Tensor]:
        """The progress of a sweep's row, which has only its counts. Where more would be needed, a new run begins."""
        learner = self.learner
        counts = {"epochs": self.epochs, "total_updates": self.updates, "status": self.status_code}
        progress = {name: values[:, None].repeat(1, heads) for name, values in counts.items()}
        progress["total_updates"][:, 1:] = 0  # a row's are the sum of its heads'
        lacks_state = learner.state_names() or learner.keeper.start
        lacks_steps = learner.max_steps or learner.max_updates  # as its last epoch may have been cut short
        if lacks_state or lacks_steps:
            progress["epochs"].zero_()
            progress["total_updates"].zero_()
        return progress

    # Storing it

    def save(self, path: saving.Location) -> None:
        """Write everything, the encoding of raw data too. Of a function of your own, only the name is kept."""
        parts = {}
        for group in LEARNER_GROUPS:
            part = getattr(self.learner, group)
            parts[group] = {"name": part.name, "options": part.values, "is_own": part.is_own}
        buffers = {name: values.cpu() for name, values in self.named_buffers() if not name.startswith(PROGRESS)}
        keywords = {key: getattr(self.learner, key) for key in Learner.plain_keys()}
        keywords |= self._numbers
        keywords |= {"dtype": name_of(self.lr.dtype), "lr": buffers["lr"], "seed": buffers["seed"]}
        contents = {name: getattr(self, name) for name in ("features", "classes", "labels", "columns", "encoder")}
        contents |= {"parts": parts, "keywords": keywords, "buffers": buffers}
        contents["progress"] = {name: values.cpu() for name, values in self._progress().items()}
        saving.write(path, contents)

    @classmethod
    def load(cls, path: saving.Location, *, name: str | None = None, **functions: Any) -> Self:
        """Read a saved module onto the CPU. To train on with a function of your own, give it again: `rule=huber`.

        `name` chooses among several modules that version 0.1.0 kept in one file.
        """
        unknown = functions.keys() - LEARNER_GROUPS.keys()
        if unknown:
            raise InputError(f"load takes no {min(unknown)}. It takes name, {', '.join(LEARNER_GROUPS)}.")
        stored = saving.read(path, name)
        keywords = stored["keywords"] | _parts_from(stored["parts"], functions)
        module = cls(stored["features"], classes=stored["classes"], **keywords)
        for buffer_name, buffer in stored["buffers"].items():
            module.register_buffer(buffer_name, buffer)
        module.labels = stored["labels"]
        module.columns = stored["columns"]
        module.encoder = stored["encoder"]
        module._set_progress(stored["progress"])
        return module

    def get_extra_state(self) -> Any:
        has_plain_columns = all(type(name) in saving.PLAIN for name in self.columns or ())  # or torch.load refuses them
        return {
            "labels": self.labels,
            "columns": self.columns if has_plain_columns else None,
            "encodes": bool(self.encoder and self.encoder.changes_values),
            "progress": self._progress(),
            "kept_by": [self.learner.optimizer.name, self.learner.keep],
        }

    def set_extra_state(self, state: Any) -> None:
        state = upgrade_extra_state(state)
        if state["encodes"] and not self.encoder:
            raise InputError(
                "These weights are for standardized, filled or one-hot features, and a state_dict lacks that step. "
                "Use perceptron_lab.load(DIR).model(row), or keep the module with its own `save`."
            )
        self.labels = state["labels"]
        self.columns = state["columns"]
        suits_this_learner = state["kept_by"] == self.get_extra_state()["kept_by"]
        self._set_progress(state["progress"] if suits_this_learner else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle it, as inside an estimator that was stored with `pickle` or joblib."""
        super().__setstate__(state)
        older = upgrade_pickled_module(vars(self), self._progress())
        if older:
            self.learner, _ = from_keywords(older["keywords"] | _parts_from(older["parts"], older["functions"]))
            self._set_progress(older["progress"])


def _parts_from(stored: Mapping[str, Any], functions: Mapping[str, Any]) -> dict[str, Part]:
    """The parts that a saved module describes, with those of the user's functions that are at hand."""
    parts = {}
    for group, part in stored.items():
        registry = LEARNER_GROUPS[group]
        parts[group] = registry.stored_part(part["name"], part["options"], part["is_own"], functions.get(group))
    return parts


def _in_order(arrays: Mapping[str, Array], order: Order) -> dict[str, Array]:
    return {name: values[order] for name, values in arrays.items()}
