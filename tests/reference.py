"""One perceptron, trained by a plain loop. It imports nothing from the package, and shares no code with it."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linprog, minimize

MASK = 2**64 - 1


def splitmix(key, position):
    """Return the 64 random bits at this position of the key's stream."""
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return z ^ (z >> 31)


def below(bound, key, position):
    """Return a random whole number from 0 to `bound - 1`."""
    high, low = divmod(key, 2**32)
    z = (low + position * 0x61C88647) % 2**32
    z = ((z ^ (z >> 16)) * 0x21F0AAAD % 2**32) ^ high
    z = (z ^ (z >> 15)) * 0x735A2D97 % 2**32
    return z * bound // 2**32


def visiting_order(order, seed, epoch, count):
    """Return the samples that an epoch visits, in turn."""
    key = splitmix(splitmix(splitmix(seed, 0), 2), 0 if order == "shuffled_once" else epoch)
    if order == "random":
        return [below(count, key, i) for i in range(count)]
    visits = list(range(count))
    if order != "fixed":
        for i in range(count):
            j = below(i + 1, key, i)
            visits[i], visits[j] = visits[j], visits[i]
    return visits


def predicted(z, t, tie):
    """Return the class, -1 or 1, for the score z of a sample whose target is t."""
    if z == 0:
        return {"negative": -1, "positive": 1, "mistake": -t}[tie]
    return 1 if z > 0 else -1


def pull(rule, z, t, tie, margin, rate, norm):
    """Return the rule's g: a step adds the rate times g times the sample to the weights."""
    if rule == "perceptron":
        return t - predicted(z, t, tie)
    if rule == "hebb":
        return t
    if rule == "adatron":
        return -z if t * z < 0 else 0
    if rule == "delta":
        return t - z
    if rule == "l1":
        return np.sign(t - z)
    if rule == "hinge":
        return t if t * z <= margin else 0
    if rule == "logistic":
        return t / (1 + np.exp(t * z))
    assert rule == "passive_aggressive"
    if t * z >= margin:
        return 0
    return t * min(1, (margin - t * z) / (rate * norm)) if norm else t


USUAL_LOSSES = {
    **dict.fromkeys(("perceptron", "hebb", "adatron"), "zero_one"),
    **dict.fromkeys(("hinge", "passive_aggressive"), "hinge"),
    "delta": "squared",
    "l1": "absolute",
    "logistic": "log",
}


def losses(loss, scores, targets, tie, margin):
    """Return each sample's loss."""
    if loss == "zero_one":
        return np.array([predicted(z, t, tie) != t for z, t in zip(scores, targets, strict=True)], float)
    if loss == "squared":
        return (scores - targets) ** 2
    if loss == "absolute":
        return abs(scores - targets)
    if loss == "log":
        return np.logaddexp(0, -scores * targets)
    assert loss == "hinge"
    return np.maximum(0, margin - scores * targets)


def least_loss(loss, rows, targets, weights, margin, ridge=0.0):
    """Return the least loss that any weights reach on these rows. `ridge` has each weight's factor on its square."""
    count, width = rows.shape

    def mean_loss(w):
        return np.mean(weights * losses(loss, rows @ w, targets, "", margin)) + np.sum(ridge * w**2)

    if loss == "squared":
        roots = np.sqrt(weights / count)
        stacked = np.vstack([rows * roots[:, None], np.diag(np.sqrt(ridge * np.ones(width)))])
        stacked_targets = np.r_[targets * roots, np.zeros(width)]
        best_weights = np.linalg.lstsq(stacked, stacked_targets, rcond=1e-10)[0]
        return mean_loss(best_weights)
    if loss == "log":
        return minimize(mean_loss, np.zeros(width), tol=1e-9).fun
    # The other losses are linear programs: each sample has a slack, no less than `slopes @ w - offsets`.
    if loss == "absolute":
        lines = [(rows, targets), (-rows, -targets)]
    else:
        lines = [(-rows * targets[:, None], np.full(count, -margin))]
    left = np.vstack([np.hstack([slopes, -np.eye(count)]) for slopes, _ in lines])
    right = np.concatenate([offsets for _, offsets in lines])
    bounds = [(None, None)] * width + [(0, None)] * count
    costs = np.r_[np.zeros(width), weights]
    return linprog(costs, left, right, bounds=bounds).fun / count


def factor_at(epoch, step, name, decay=1.0, power=0.5, gamma=0.95):
    """Return the factor by which a schedule multiplies the learning rate."""
    return {
        "constant": 1,
        "inverse_epoch": 1 / (1 + decay * epoch),
        "inverse_scaling": (1 + step) ** -power,
        "exponential": gamma**epoch,
    }[name]


def optimized(w, direction, rate, step, state, is_bias, name, **keys):
    """Return the weights after a step, counted from 1, by torch.optim's documented formulas. It updates `state`."""
    if name == "sgd":
        return w + rate * direction
    if name == "momentum":
        state["velocity"] = keys["beta"] * state.get("velocity", 0) + direction
        if keys["nesterov"]:
            return w + rate * (direction + keys["beta"] * state["velocity"])
        return w + rate * state["velocity"]
    if name == "adagrad":
        state["sum"] = state.get("sum", 0) + direction**2
        return w + rate * direction / (np.sqrt(state["sum"]) + keys["eps"])
    if name == "rmsprop":
        state["square"] = keys["beta"] * state.get("square", 0) + (1 - keys["beta"]) * direction**2
        return w + rate * direction / (np.sqrt(state["square"]) + keys["eps"])
    if name == "adam":
        state["mean"] = keys["beta1"] * state.get("mean", 0) + (1 - keys["beta1"]) * direction
        state["square"] = keys["beta2"] * state.get("square", 0) + (1 - keys["beta2"]) * direction**2
        mean = state["mean"] / (1 - keys["beta1"] ** step)
        square = state["square"] / (1 - keys["beta2"] ** step)
        return w + rate * mean / (np.sqrt(square) + keys["eps"])
    if name == "exponentiated":
        return np.where(is_bias, w, w * np.exp(rate * direction))
    assert name == "spherical"
    moved = w + rate * direction
    return moved / (np.linalg.norm(moved) or 1)


@dataclass
class Data:
    """Samples, with their targets and how much each counts."""

    x: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | float = 1.0


@dataclass
class Progress:
    """All that changes as a perceptron trains. Its weights are scaled: see `Perceptron`."""

    scaled_weights: np.ndarray
    weight_sum: np.ndarray  # over the steps, for the average
    pocket: np.ndarray  # the weights with the least error so far
    pocket_error: float
    optimizer_state: dict = field(default_factory=dict)
    steps: int = 0
    updates_by_epoch: list = field(default_factory=list)
    factor: float = 1  # the schedule's, at the last step
    cut_short: bool = False  # whether a budget ended the last epoch early


@dataclass(kw_only=True)
class Perceptron:
    """A perceptron's settings, under the manual's keys. Weights end with the bias, if there is one.

    Plain steps work on scaled weights, which are the weights over the learning rate, so that whole numbers stay whole
    and ties stay ties. With an optimizer or a penalty, the scale is 1.
    """

    lr: float
    rule: str
    stop: str
    max_epochs: int
    loss: str | None = None
    seed: int = 0
    order: str = "shuffled"
    tie: str = "negative"
    margin: float = 1.0
    fit_bias: bool = True
    tol: float = 1e-3
    hold: int = 1
    patience: int = 5
    divergence: float = 1e12
    schedule: dict = field(default_factory=lambda: {"name": "constant"})
    optimizer: dict = field(default_factory=lambda: {"name": "sgd"})
    penalty: dict = field(default_factory=lambda: {"name": "none"})
    batch_size: int | str = 1
    reduction: str = "mean"
    last_batch: str = "equal"
    keep: str = "last"
    pocket_every: str = "epoch"
    max_steps: int | None = None
    max_updates: int | None = None
    regression: bool = False
    # These stand in for rounding, to show whether a run's course hangs on that.
    blur: object = lambda values: values
    negligible: float = 0.0  # a g, or a score's miss, counts as 0 below this share of the score's terms

    def __post_init__(self):
        self.loss = self.loss or USUAL_LOSSES[self.rule]
        self.is_plain = self.optimizer["name"] == "sgd" and self.penalty["name"] == "none"
        self.scale = self.lr if self.is_plain else 1.0

    def rows(self, data):
        """Return the samples, with a last feature of 1 if there is a bias."""
        return np.column_stack([data.x, np.ones(len(data.x))]) if self.fit_bias else data.x

    def scores(self, scaled_weights, data):
        return self.scale * (self.rows(data) @ scaled_weights)

    def mean(self, loss, scaled_weights, data, weighted=True):
        """Return the mean of a loss over the samples."""
        sample_losses = losses(loss, self.scores(scaled_weights, data), data.targets, self.tie, self.margin)
        return np.mean(sample_losses * data.weights if weighted else sample_losses)

    def g(self, scaled_weights, data, sample, factor):
        """Return the rule's g for one sample, times the sample's weight."""
        x = data.x[sample]
        row = np.append(x, 1.0) if self.fit_bias else x
        terms = self.blur(row * scaled_weights)
        z = self.scale * terms.sum()
        negligible = self.negligible * (1 + self.scale * abs(terms).sum())
        weight = np.broadcast_to(data.weights, len(data.x))[sample]
        if abs(z - data.targets[sample]) < negligible:
            z = data.targets[sample]
        g = pull(self.rule, z, data.targets[sample], self.tie, self.margin, self.lr * factor, x @ x)
        return 0 if abs(g) < negligible else weight * g

    def zero_loss(self, data):
        """Return the loss of zero weights. For classes, a tie is right half of the time."""
        if self.loss == "zero_one":
            return np.mean(data.weights) / 2
        return self.mean(self.loss, np.zeros(data.x.shape[1] + self.fit_bias), data)

    def ridge(self, is_bias):
        """Return each weight's factor on its square, in the loss that `loss_gap` looks at."""
        return self.penalty["alpha"] * ~is_bias if self.penalty["name"] == "l2" else 0.0

    def loss_goal(self, data, is_bias):
        """Return the loss at which `loss_gap` stops."""
        weights = np.broadcast_to(data.weights, len(data.x))
        if self.loss == "zero_one":
            best = 0.0
            baseline = min(np.mean(weights * (data.targets == side)) for side in (-1, 1))
        else:
            best = least_loss(self.loss, self.rows(data), data.targets, weights, self.margin, self.ridge(is_bias))
            baseline = least_loss(self.loss, np.ones((len(data.x), 1)), data.targets, weights, self.margin)
        if not self.fit_bias:
            baseline = self.zero_loss(data)
        gap = baseline - best
        has_gap = gap > 1e-9 * baseline
        return best + self.tol * (gap if has_gap else self.zero_loss(data))

    def stepped(self, scaled_weights, direction, factor, step, state, is_bias):
        """Return the scaled weights after one step of the optimizer and the penalty."""
        if self.is_plain:
            return scaled_weights + direction * factor
        rate = self.lr * factor
        alpha = np.where(is_bias, 0.0, self.penalty.get("alpha", 0.0))
        if self.penalty["name"] == "l2":
            direction = direction - alpha * scaled_weights
        scaled_weights = optimized(scaled_weights, direction, rate, step, state, is_bias, **self.optimizer)
        if self.penalty["name"] == "l1":
            scaled_weights = np.sign(scaled_weights) * np.maximum(abs(scaled_weights) - rate * alpha, 0)
        return scaled_weights

    def selection_error(self, scaled_weights, data):
        """Return the error by which the pocket and `patience` judge weights."""
        loss = self.loss if self.regression else "zero_one"
        return self.blur(self.mean(loss, scaled_weights, data))

    def update_pocket(self, progress, selection_data):
        """Put the weights in the pocket if they are the best so far, and return whether they were."""
        error = self.selection_error(progress.scaled_weights, selection_data)
        improved = error < progress.pocket_error
        if improved:
            progress.pocket = progress.scaled_weights
            progress.pocket_error = error
        return improved

    def is_spent(self, progress):
        """Return whether the budget of steps or of updates is used up."""
        most_steps = self.max_steps or math.inf
        most_updates = self.max_updates or math.inf
        return progress.steps >= most_steps or sum(progress.updates_by_epoch) >= most_updates

    def take_step(self, progress, data, batch, divisor, is_bias):
        """Move the weights by one batch of samples."""
        scaled_weights = progress.scaled_weights
        pulls = np.array([self.g(scaled_weights, data, sample, progress.factor) for sample in batch], float)
        direction = self.blur(pulls @ self.rows(data)[batch] / divisor)
        progress.steps += 1
        moved = self.stepped(
            scaled_weights, direction, progress.factor, progress.steps, progress.optimizer_state, is_bias
        )
        progress.scaled_weights = self.blur(moved)
        progress.updates_by_epoch[-1] += np.count_nonzero(pulls)
        progress.weight_sum = progress.weight_sum + progress.scaled_weights

    def divisor(self, batch, batch_size):
        """Return the number by which the sum over a batch is divided."""
        if self.reduction == "sum":
            return 1
        return batch_size if self.last_batch == "equal" else len(batch)

    def train_epoch(self, progress, epoch, data, selection_data, is_bias):
        count = len(data.x)
        batch_size = count if self.batch_size == "full" else min(self.batch_size, count)
        visits = visiting_order(self.order, self.seed, epoch, count)
        progress.updates_by_epoch.append(0)
        for begin in range(0, count, batch_size):
            progress.cut_short = self.is_spent(progress)
            if progress.cut_short:
                break
            batch = visits[begin : begin + batch_size]
            progress.factor = factor_at(epoch, progress.steps, **self.schedule)
            self.take_step(progress, data, batch, self.divisor(batch, batch_size), is_bias)
            if self.keep == "pocket" and self.pocket_every == "update":
                self.update_pocket(progress, selection_data)

    def has_diverged(self, scaled_weights, loss, ceiling):
        if not np.isfinite(self.scale * scaled_weights).all():
            return True
        return self.loss != "zero_one" and not loss <= ceiling  # which is also true of a loss that is NaN

    def is_clean(self, progress, data):
        """Return whether the last epoch made no update, and no sample would make one now."""
        if progress.updates_by_epoch[-1]:
            return False
        samples = range(len(data.x))
        return not any(self.g(progress.scaled_weights, data, sample, progress.factor) for sample in samples)

    @np.errstate(all="ignore")
    def train(self, start, train_data, validation=None, later_epochs=None):
        """Train from these weights, and return the results. With fresh samples, `later_epochs(epoch)` gives them."""
        is_bias = np.arange(len(start)) == train_data.x.shape[1]
        start = np.array(start, dtype=float) / self.scale
        validates = self.keep == "best_validation" or self.stop == "patience"
        selection_data = validation if validates else train_data
        goal = self.loss_goal(train_data, is_bias) if self.stop == "loss_gap" else self.tol
        usual_loss = max(self.mean(self.loss, start, train_data), self.zero_loss(train_data))
        ceiling = self.divergence * (usual_loss or 1)
        hold = self.patience if self.stop == "patience" else self.hold

        start_error = self.selection_error(start, selection_data)
        progress = Progress(start, weight_sum=0 * start, pocket=start, pocket_error=start_error)
        streak = 0
        status = "max_epochs"
        for epoch in range(self.max_epochs):
            data = later_epochs(epoch) if later_epochs else train_data
            before = progress.scaled_weights
            self.train_epoch(progress, epoch, data, selection_data, is_bias)
            after = progress.scaled_weights
            improved = self.update_pocket(progress, selection_data)
            loss = self.blur(self.mean(self.loss, after, data))
            if self.has_diverged(after, loss, ceiling):
                status = "diverged"
                break
            if self.stop == "clean_epoch":
                passes = self.is_clean(progress, data)
            elif self.stop == "loss_gap":
                passes = loss + np.sum(self.ridge(is_bias) * after**2) <= goal
            elif self.stop == "separated":
                passes = self.mean("zero_one", after, data) == 0
            elif self.stop == "small_step":
                passes = self.scale * np.linalg.norm(after - before) < goal
            elif self.stop == "patience":
                passes = not improved
            else:
                assert self.stop == "never"
                passes = False
            streak = streak + 1 if passes and not progress.cut_short else 0
            if streak >= hold:
                status = "converged"
                break
            if self.is_spent(progress):
                break
        return self.results(progress, status, train_data)

    def results(self, progress, status, train_data):
        """Return what a finished training reports, for the weights that `keep` chooses."""
        kept = {
            "last": progress.scaled_weights,
            "average": progress.weight_sum / progress.steps,
            "pocket": progress.pocket,
            "best_validation": progress.pocket,
        }[self.keep]
        return {
            "status": status,
            "epochs": len(progress.updates_by_epoch),
            "updates": sum(progress.updates_by_epoch),
            "steps": progress.steps,
            "by_epoch": progress.updates_by_epoch,
            "scaled_weights": kept,
            "weights": self.scale * kept,
            "train_loss": self.mean(self.loss, kept, train_data),
            "train_error": self.mean("zero_one", kept, train_data, weighted=False),
        }
