"""Rules such as a user might write, which between them use all that a formula may."""

import random

import numpy as np


def squashed(xp, value):
    return value / xp.sqrt(1 + value**2)


def elaborate(xp, score, target, norm, margin=1.0):
    gate = (abs(score) <= 0.7) | (-target >= 1)
    smooth = xp.log1p(norm) * xp.cos(score) - xp.log(2.0 + xp.exp(-norm)) + (1 + norm) ** -0.5
    return squashed(xp, target - score) + gate * np.float64(0.1) * margin * smooth + (score > 0) * 0.1


FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "(-{})", "({} ** 3)", "(0.5 ** abs({}))"),
    *("(float_of({} < {}) - float_of({} >= {}))", "xp.where(({} > {}) & (score != 0), {}, {})", "xp.exp(-abs({}))"),
    *("xp.log1p(abs({}))", "xp.sqrt(1 + {} ** 2)", "((1 + abs({})) ** (gain * -0.5))"),
]


def random_rule(seed):
    rng = random.Random(seed)

    def term(depth):
        if not depth:
            return rng.choice(["score", "target", "output", "norm", "gain", "0.3", "2"])
        form = rng.choice(FORMS)
        return f"float_of({form.format(*(term(depth - 1) for _ in range(form.count('{}'))))})"

    scope = {"squashed": squashed, "float_of": lambda value: value.item() if isinstance(value, np.generic) else value}
    return eval(f"lambda xp, score, target, output, norm, gain=1.5: target * squashed(xp, {term(3)})", scope)


OWN_RULES = {
    "constants": lambda xp, score, target: xp.where(score < target, 0.1, -0.1),
    "without source": eval("lambda xp, target, output: (1 - (target == output)) * target + (target > 0) / 3"),
    "with helpers": elaborate,
    "a function of a constant": lambda xp, score, target: xp.log(2.0) * (target - score),
    "an odd power as a number": lambda xp, score, target, power=3.0: (target - score) ** power,
    "a difference of comparisons": lambda xp, score, target: (target > score) - (target < score),
    "a sum of comparisons": lambda xp, score, target: target * ((target * score < 1) + (target * score < 0.5)),
    **{f"random {seed}": random_rule(seed) for seed in range(12)},
}
