"""One perceptron, trained by a plain loop. It imports nothing from the package, and shares no code with it."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linprog, minimize

MASK = 2**64 - 1


def splitmix(key, position):
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return z ^ (z >> 31)


def below(bound, key, position):
    high, low = divmod(key, 2**32)
    z = (low + position * 0x61C88647) % 2**32
    z = ((z ^ (z >> 16)) * 0x21F0AAAD % 2**32) ^ high
    z = (z ^ (z >> 15)) * 0x735A2D97 % 2**32
    return z * bound // 2**32


def visiting_order(order, seed, epoch, count):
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
    if z == 0:
        return {"negative": -1, "positive": 1, "mistake": -t}[tie]
    return 1 if z > 0 else -1


def pull(rule, z, t, tie, margin, rate, norm):
    """The rule's g."""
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
    """Each sample's."""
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
    """Of any weights on these rows, by SciPy's solvers. `ridge` has each weight's factor on its square."""
    count, width = rows.shape

    def mean_loss(w):
        return np.mean(weights * losses(loss, rows @ w, targets, "", margin)) + np.sum(ridge * w**2)

    if loss == "squared":
        roots = np.sqrt(weights / count)
        stacked = np.vstack([rows * roots[:, None], np.diag(np.sqrt(ridge * np.ones(width)))])
        return mean_loss(np.linalg.lstsq(stacked, np.r_[targets * roots, np.zeros(width)], rcond=1e-10)[0])
    if loss == "log":
        return minimize(mean_loss, np.zeros(width), tol=1e-9).fun
    if loss == "absolute":
        lines = [(rows, targets), (-rows, -targets)]
    else:
        lines = [(-rows * targets[:, None], np.full(count, -margin))]
    left = np.vstack([np.hstack([a, -np.eye(count)]) for a, _ in lines])
    right = np.concatenate([b for _, b in lines])
    bounds = [(None, None)] * width + [(0, None)] * count
    return linprog(np.r_[np.zeros(width), weights], left, right, bounds=bounds).fun / count


def factor_at(epoch, step, name, decay=1.0, power=0.5, gamma=0.95):
    return {
        "constant": 1,
        "inverse_epoch": 1 / (1 + decay * epoch),
        "inverse_scaling": (1 + step) ** -power,
        "exponential": gamma**epoch,
    }[name]


def optimized(w, direction, rate, step, state, is_bias, name, **own):
    """The weights after a step, counted from 1, as torch.optim's documentation gives them. It updates `state`."""
    if name == "sgd":
        return w + rate * direction
    if name == "momentum":
        state["velocity"] = own["beta"] * state.get("velocity", 0) + direction
        return w + rate * (direction + own["beta"] * state["velocity"] if own["nesterov"] else state["velocity"])
    if name == "adagrad":
        state["sum"] = state.get("sum", 0) + direction**2
        return w + rate * direction / (np.sqrt(state["sum"]) + own["eps"])
    if name == "rmsprop":
        state["square"] = own["beta"] * state.get("square", 0) + (1 - own["beta"]) * direction**2
        return w + rate * direction / (np.sqrt(state["square"]) + own["eps"])
    if name == "adam":
        state["mean"] = own["beta1"] * state.get("mean", 0) + (1 - own["beta1"]) * direction
        state["square"] = own["beta2"] * state.get("square", 0) + (1 - own["beta2"]) * direction**2
        mean = state["mean"] / (1 - own["beta1"] ** step)
        square = state["square"] / (1 - own["beta2"] ** step)
        return w + rate * mean / (np.sqrt(square) + own["eps"])
    if name == "exponentiated":
        return np.where(is_bias, w, w * np.exp(rate * direction))
    assert name == "spherical"
    moved = w + rate * direction
    return moved / (np.linalg.norm(moved) or 1)


@dataclass
class Data:
    x: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | float = 1.0


@dataclass(kw_only=True)
class Perceptron:
    """The keys are the manual's. Weights end with the bias, if there is one."""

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
        self.unit = self.lr if self.is_plain else 1.0  # so that whole numbers stay whole, and ties stay ties

    def rows(self, data):
        return np.column_stack([data.x, np.ones(len(data.x))]) if self.fit_bias else data.x

    def scores(self, units, data):
        return self.unit * (self.rows(data) @ units)

    def mean(self, loss, units, data, weighted=True):
        each = losses(loss, self.scores(units, data), data.targets, self.tie, self.margin)
        return np.mean(each * data.weights if weighted else each)

    def g(self, units, data, sample, factor):
        x = data.x[sample]
        terms = self.blur(np.append(x, [1.0] if self.fit_bias else []) * units)
        z = self.unit * terms.sum()
        negligible = self.negligible * (1 + self.unit * abs(terms).sum())
        weight = np.broadcast_to(data.weights, len(data.x))[sample]
        if abs(z - data.targets[sample]) < negligible:
            z = data.targets[sample]
        g = pull(self.rule, z, data.targets[sample], self.tie, self.margin, self.lr * factor, x @ x)
        return 0 if abs(g) < negligible else weight * g

    def zero_loss(self, data):
        """For classes, a tie is right half of the time."""
        if self.loss == "zero_one":
            return np.mean(data.weights) / 2
        return self.mean(self.loss, np.zeros(data.x.shape[1] + self.fit_bias), data)

    def ridge(self, is_bias):
        """Each weight's factor on its square, in the loss that `loss_gap` looks at."""
        return self.penalty["alpha"] * ~is_bias if self.penalty["name"] == "l2" else 0.0

    def loss_goal(self, data, is_bias):
        weights = np.broadcast_to(data.weights, len(data.x))
        if self.loss == "zero_one":
            best = 0.0
            baseline = min(np.mean(weights * (data.targets == side)) for side in (-1, 1))
        else:
            best = least_loss(self.loss, self.rows(data), data.targets, weights, self.margin, self.ridge(is_bias))
            baseline = least_loss(self.loss, np.ones((len(data.x), 1)), data.targets, weights, self.margin)
        baseline = baseline if self.fit_bias else self.zero_loss(data)
        gap = baseline - best
        return best + self.tol * (gap if gap > 1e-9 * baseline else self.zero_loss(data))

    def stepped(self, units, direction, factor, step, state, is_bias):
        if self.is_plain:
            return units + direction * factor
        rate = self.lr * factor
        alpha = np.where(is_bias, 0.0, self.penalty.get("alpha", 0.0))
        if self.penalty["name"] == "l2":
            direction = direction - alpha * units
        units = optimized(units, direction, rate, step, state, is_bias, **self.optimizer)
        if self.penalty["name"] == "l1":
            units = np.sign(units) * np.maximum(abs(units) - rate * alpha, 0)
        return units

    @np.errstate(all="ignore")
    def train(self, start, first, validation=None, later_epochs=None):
        """`first` is the training data. With fresh samples, `later_epochs(epoch)` gives each epoch's."""
        count = len(first.x)
        size = count if self.batch_size == "full" else min(self.batch_size, count)
        is_bias = np.arange(len(start)) == first.x.shape[1]
        units = np.array(start, dtype=float) / self.unit
        judged = validation if self.keep == "best_validation" or self.stop == "patience" else first
        goal = self.loss_goal(first, is_bias) if self.stop == "loss_gap" else self.tol
        ceiling = self.divergence * (max(self.mean(self.loss, units, first), self.zero_loss(first)) or 1)
        hold = self.patience if self.stop == "patience" else self.hold

        def merit(units):
            return self.blur(self.mean(self.loss if self.regression else "zero_one", units, judged))

        def is_spent():
            return steps >= (self.max_steps or math.inf) or sum(by_epoch) >= (self.max_updates or math.inf)

        pocket = units
        record = merit(units)
        total = 0 * units
        state = {}
        steps = 0
        streak = 0
        by_epoch = []
        status = "max_epochs"
        for epoch in range(self.max_epochs):
            data = later_epochs(epoch) if later_epochs else first
            before = units
            visits = visiting_order(self.order, self.seed, epoch, count)
            by_epoch.append(0)
            for begin in range(0, count, size):
                if cut_short := is_spent():
                    break
                batch = visits[begin : begin + size]
                factor = factor_at(epoch, steps, **self.schedule)
                pulls = np.array([self.g(units, data, sample, factor) for sample in batch], float)
                divisor = 1 if self.reduction == "sum" else size if self.last_batch == "equal" else len(batch)
                direction = self.blur(pulls @ self.rows(data)[batch] / divisor)
                steps += 1
                units = self.blur(self.stepped(units, direction, factor, steps, state, is_bias))
                by_epoch[-1] += np.count_nonzero(pulls)
                total = total + units
                if self.keep == "pocket" and self.pocket_every == "update" and (now := merit(units)) < record:
                    pocket, record = units, now
            improved = (now := merit(units)) < record
            if improved:
                pocket, record = units, now
            loss = self.blur(self.mean(self.loss, units, data))
            if not np.isfinite(self.unit * units).all() or not (loss <= ceiling or self.loss == "zero_one"):
                status = "diverged"
                break
            if self.stop == "clean_epoch":
                passes = not by_epoch[-1] and not any(self.g(units, data, sample, factor) for sample in range(count))
            elif self.stop == "loss_gap":
                passes = loss + np.sum(self.ridge(is_bias) * units**2) <= goal
            elif self.stop == "separated":
                passes = self.mean("zero_one", units, data) == 0
            elif self.stop == "small_step":
                passes = self.unit * np.linalg.norm(units - before) < goal
            else:
                passes = {"patience": not improved, "never": False}[self.stop]
            streak = streak + 1 if passes and not cut_short else 0
            if streak >= hold:
                status = "converged"
                break
            if is_spent():
                break
        kept = {"last": units, "average": total / steps, "pocket": pocket, "best_validation": pocket}[self.keep]
        return {
            "status": status,
            "epochs": len(by_epoch),
            "updates": sum(by_epoch),
            "steps": steps,
            "by_epoch": by_epoch,
            "units": kept,
            "weights": self.unit * kept,
            "train_loss": self.mean(self.loss, kept, first),
            "train_error": self.mean("zero_one", kept, first, weighted=False),
        }
