"""One perceptron, trained by a plain loop. It imports nothing from the package, and shares no code with it."""

import math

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
    return 0 if t * z >= 1 else t * min(1, (1 - t * z) / (rate * norm) if norm else 1)


def mean_error(scores, targets, tie):
    return np.mean([predicted(z, t, tie) != t for z, t in zip(scores, targets, strict=True)])


def mean_loss(rule, scores, targets, tie, margin):
    if rule in ("perceptron", "hebb", "adatron"):
        return mean_error(scores, targets, tie)
    if rule == "delta":
        return np.mean((scores - targets) ** 2)
    if rule == "l1":
        return np.mean(abs(scores - targets))
    if rule == "logistic":
        return np.mean(np.logaddexp(0, -scores * targets))
    return np.mean(np.maximum(0, margin - scores * targets))


def least_loss(rule, rows, targets, margin):
    """Of any weights on these rows, by SciPy's solvers."""
    if rule == "delta":
        return mean_loss(rule, rows @ np.linalg.lstsq(rows, targets)[0], targets, "", margin)
    if rule == "logistic":
        return minimize(lambda w: mean_loss(rule, rows @ w, targets, "", margin), np.zeros(rows.shape[1]), tol=1e-9).fun
    lines = (
        [(rows, targets), (-rows, -targets)]
        if rule == "l1"
        else [(-rows * targets[:, None], np.full(len(rows), -margin))]
    )
    slack, bounds = -np.eye(len(rows)), [(None, None)] * rows.shape[1] + [(0, None)] * len(rows)
    left, right = np.vstack([np.hstack([a, slack]) for a, _ in lines]), np.concatenate([b for _, b in lines])
    return linprog(np.r_[np.zeros(rows.shape[1]), np.ones(len(rows))], left, right, bounds=bounds).fun / len(rows)


def factor_at(schedule, epoch, step):
    """With each schedule's default setting."""
    return {
        "constant": 1,
        "inverse_epoch": 1 / (1 + epoch),
        "inverse_scaling": 1 / math.sqrt(1 + step),
        "exponential": 0.95**epoch,
    }[schedule]


def train(
    x, targets, start, lr, *, rule, stop, max_epochs, seed=0, order="shuffled", tie="negative", margin=1.0,
    fit_bias=True, tol=1e-3, schedule="constant", batch_size=1, reduction="mean", keep="last", regression=False,
    hold=1, last_batch="equal", max_steps=None, max_updates=None, pocket_every="epoch",
):  # fmt: skip
    """`start` and the returned weights end with the bias, if there is one."""
    rows = np.column_stack([x, np.ones(len(x))]) if fit_bias else x
    units = np.array(start, dtype=float) / lr
    size, passes = len(x) if batch_size == "full" else min(batch_size, len(x)), []

    def loss_of(u):
        return mean_loss(rule, lr * (rows @ u), targets, tie, margin)

    def error_of(u):
        return mean_error(lr * (rows @ u), targets, tie)

    def pull_on(i, factor):
        return pull(rule, lr * (rows[i] @ units), targets[i], tie, margin, lr * factor, x[i] @ x[i])

    goal = tol
    if stop == "loss_gap":
        best, baseline = (least_loss(rule, each, targets, margin) for each in (rows, np.ones((len(x), 1)) * fit_bias))
        goal = best + tol * (baseline - best if baseline - best > 1e-9 * baseline else loss_of(0 * units))

    def is_spent():
        return steps >= (max_steps or math.inf) or sum(by_epoch) + updates >= (max_updates or math.inf)

    ceiling = 1e12 * (max(loss_of(units), loss_of(0 * units)) or 1)
    merit = loss_of if regression else error_of
    pocket, total, steps, by_epoch, status = units, 0 * units, 0, [], "max_epochs"
    with np.errstate(all="ignore"):
        for epoch in range(max_epochs):
            before, updates, visits = units, 0, visiting_order(order, seed, epoch, len(x))
            for begin in range(0, len(x), size):
                if cut_short := is_spent():
                    break
                batch, factor = visits[begin : begin + size], factor_at(schedule, epoch, steps)
                pulls = [pull_on(i, factor) for i in batch]
                change = sum(g * rows[i] for g, i in zip(pulls, batch, strict=True))
                divisor = 1 if reduction == "sum" else size if last_batch == "equal" else len(batch)
                units = units + change * (factor / divisor)
                updates += sum(g != 0 for g in pulls)
                total, steps = total + units, steps + 1
                if pocket_every == "update" and merit(units) < merit(pocket):
                    pocket = units
            is_last = is_spent()
            by_epoch.append(updates)
            if merit(units) < merit(pocket):
                pocket = units
            if not (np.isfinite(units).all() and loss_of(units) <= ceiling):
                status = "diverged"
                break
            passes.append({
                "clean_epoch": updates == 0 and not any(pull_on(i, factor) for i in range(len(x))),
                "loss_gap": loss_of(units) <= goal,
                "separated": error_of(units) == 0,
                "small_step": lr * np.linalg.norm(units - before) < goal,
                "never": False,
            }[stop] and not cut_short)  # fmt: skip
            if sum(passes[-hold:]) == hold:
                status = "converged"
                break
            if is_last:
                break
        kept = {"last": units, "average": total / steps, "pocket": pocket}[keep]
        return {
            "status": status,
            "epochs": len(by_epoch),
            "updates": sum(by_epoch),
            "by_epoch": by_epoch,
            "weights": lr * kept,
            "train_loss": loss_of(kept),
            "train_error": error_of(kept),
        }
