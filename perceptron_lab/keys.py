"""What each config key may hold."""

import math
import numbers
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_lab.errors import InputError, suggest

GROUPS = ("dataset", "rule", "optimizer", "penalty", "init", "schedule")
MACHINE_KEYS = ("device", "threads", "shards", "save_weights", "history_seeds")  # never swept
COLUMN_LISTS = ("dataset.columns", "dataset.drop", "dataset.nominal", "dataset.one_hot")
LIST_KEYS = ("init.weights", "dataset.classes", *COLUMN_LISTS)
NAME_KEYS = (
    "dataset.label",
    "dataset.text",
    "dataset.weight",
    "dataset.positive",
    "dataset.sheet",
    "dataset.classes",
    *COLUMN_LISTS,
)  # users' own text
RIVAL_KEYS = (  # one from the user replaces the others in a preset
    ("dataset.test_path", "dataset.test_fraction"),
    ("dataset.validation_path", "dataset.validation_fraction", "dataset.folds"),
    ("dataset.samples", "dataset.load"),
)
PATH_KEYS = (
    "dataset.path",
    "dataset.test_path",
    "dataset.validation_path",
    "dataset.labels_path",
    "dataset.test_labels_path",
)
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}  # in the order of trying
FORMATS = ("text", "libsvm", "arff", "parquet", "xlsx", "npz", "mat", "idx")
STOP_TESTS = ("clean_epoch", "loss_gap", "separated", "small_step", "patience", "never")
# Of the keys that folders and modules of that format lack, those whose default would not do.
VERSION_1_MEANINGS = {"hold": 1, "last_batch": "own_mean"}


@dataclass(frozen=True)
class Number:
    lowest: float = -1e150
    highest: float = 1e150
    whole: bool = False
    words: tuple[Any, ...] = ()  # other values that are allowed

    def __call__(self, value: Any) -> Any:
        if (value is None or isinstance(value, str)) and value in self.words:
            return value
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and self.lowest <= value <= self.highest and not (self.whole and value != int(value)):
            return int(value) if self.whole else float(value)
        kind = "whole number" if self.whole else "positive number" if self.lowest > 0 else "number"
        others = "".join(f", or {word}" for word in self.words if word)
        raise InputError(f"must be a {kind} from {self.lowest:g} to {self.highest:g}{others}.")


class OneOf:
    def __init__(self, *words: str):
        self.words = words

    def __call__(self, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in self.words:
            raise InputError(f"is not an option. {suggest(str(value), filter(str.isidentifier, self.words))}")
        return value.lower()


@dataclass(frozen=True)
class OrNone:
    """What another check allows, or no value. A word may stand for that too."""

    check: Callable[[Any], Any]
    word: str | None = None

    def __call__(self, value: Any) -> Any:
        is_none = value is None or (isinstance(value, str) and value == self.word)
        return None if is_none else self.check(value)


def flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError("must be true or false.")
    return bool(value)


def device(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value)):
        raise InputError("must be auto, cpu, cuda or cuda:N.")
    return str(value)


def weights(value: Any) -> list[float] | None:
    if value is None:
        return None
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, numbers.Real) and math.isfinite(each) for each in listed):
        raise InputError("must be a list of finite numbers, such as [0.5,-1].")
    return [float(each) for each in listed]


def column(value: Any) -> str | int:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1:
        raise InputError("must be a name or a 0-based index.")
    return int(float(value))


def class_name(value: Any) -> Any:
    if not isinstance(value, str | numbers.Real | np.bool_):
        raise InputError("must be the name of a class.")
    return value.item() if isinstance(value, np.generic) else value


def encoding(value: Any) -> str:
    try:
        "".encode(value)
    except (LookupError, TypeError, ValueError):
        raise InputError("is no encoding of text. Common ones are utf-8, cp1252 and utf-16.") from None
    return value


def list_of(check: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda value: [*map(check, value if isinstance(value, list | tuple | range | np.ndarray) else [value])]


def optional(checks: dict[str, Callable[[Any], Any]]) -> dict[str, Callable[[Any], Any]]:
    return {key: OrNone(check) for key, check in checks.items()}


CHECKS: dict[str, Callable[[Any], Any]] = {
    "lr": Number(1e-150),
    "seed": Number(0, 2**63 - 1, whole=True),
    "max_epochs": Number(1, 1e12, whole=True),
    "fit_bias": flag,
    "order": OneOf("shuffled", "shuffled_once", "fixed", "random"),
    "stop": OneOf("auto", *STOP_TESTS),
    "tol": Number(0),
    "hold": Number(1, 1e12, whole=True, words=("auto",)),
    "divergence": Number(1),
    "batch_size": Number(1, 1e12, whole=True, words=("full",)),
    "reduction": OneOf("mean", "sum"),
    "last_batch": OneOf("equal", "own_mean"),
    "keep": OneOf("last", "average", "pocket", "best_validation"),
    "pocket_every": OneOf("epoch", "update"),
    "patience": Number(1, 1e12, whole=True),
    "max_steps": Number(1, 1e15, whole=True, words=(None,)),
    "max_updates": Number(1, 1e15, whole=True, words=(None,)),
    "history_every": Number(1, 1e15, whole=True, words=("epoch", "log")),
    "class_weight": OrNone(OneOf("balanced"), "none"),
    "dtype": OneOf("float64", "float32"),
    "device": device,
    "threads": Number(1, 1024, whole=True, words=(None,)),
    "features": Number(1, 2**31 - 1, whole=True),
    "classes": Number(0, 1e6, whole=True, words=(None,)),  # of a PerceptronBatch
    "shards": Number(1, 10_000, whole=True),
    "save_weights": flag,
    "history_seeds": Number(0, 1e12, whole=True),
    **optional(
        {"rule.loss": OneOf("zero_one", "squared", "absolute", "hinge", "log"), "rule.stop": OneOf(*STOP_TESTS)}
    ),
    "rule.tie": OneOf("negative", "positive", "mistake"),
    "rule.margin": Number(0),
    **dict.fromkeys(("optimizer.beta", "optimizer.beta1", "optimizer.beta2"), Number(0, 1 - 1e-7)),
    "optimizer.eps": Number(1e-30),
    "optimizer.nesterov": flag,
    "penalty.alpha": Number(0),
    "init.scale": Number(0),
    "init.weights": weights,
    "init.bias": Number(),
    "schedule.decay": Number(0),
    "schedule.power": Number(0, 10),
    "schedule.gamma": Number(1e-150, 1),
    "dataset.bits": Number(1, 20, whole=True),
    "dataset.samples": Number(1, 1e8, whole=True),
    "dataset.test_samples": Number(0, 1e8, whole=True),
    "dataset.features": Number(1, 1e6, whole=True),
    "dataset.margin": Number(-1e6, 1e6),
    "dataset.noise": Number(0, 1e6),
    **dict.fromkeys(("dataset.resample", "dataset.fresh", "dataset.binary"), flag),
    "dataset.validation_samples": Number(0, 1e8, whole=True),
    "dataset.centers": Number(2, 1000, whole=True),
    "dataset.spread": Number(0, 1e6),
    "dataset.chance": Number(0, 1),
    **dict.fromkeys(("dataset.l", "dataset.m"), Number(1, 1e6, whole=True)),
    "dataset.degree": Number(1, 100, whole=True),
    "dataset.ngrams": Number(1, 5, whole=True),
    "dataset.task": OneOf("auto", "classes", "regression"),
    "dataset.missing": OneOf("error", "drop", "mean"),
    "dataset.standardize": flag,
    "dataset.encoding": encoding,
    "dataset.expand": OrNone(OneOf("polynomial", "rbf"), "none"),
    "dataset.train_size": OrNone(Number(1, 1e9, whole=True), "all"),
    **optional(
        {
            **dict.fromkeys(PATH_KEYS, str),
            **dict.fromkeys(COLUMN_LISTS, list_of(column)),
            **dict.fromkeys(("dataset.label", "dataset.text", "dataset.weight"), column),
            **dict.fromkeys(("dataset.gamma", "dataset.load"), Number(1e-30, 1e30)),
            "dataset.validation_fraction": Number(0, 1),
            "dataset.classes": list_of(class_name),
            "dataset.positive": class_name,
            "dataset.spellings": OneOf("merge", "keep"),
            "dataset.test_fraction": Number(0, 1),
            "dataset.folds": Number(2, 1e8, whole=True),
            "dataset.format": OneOf(*FORMATS),
            "dataset.header": flag,
            "dataset.quotes": flag,
            "dataset.skip_rows": Number(0, 1e9, whole=True),
            "dataset.separator": OneOf(*SEPARATORS, *SEPARATORS.values()),
            "dataset.decimal": OneOf("point", "comma", ".", ","),
            "dataset.sheet": column,
        }
    ),
}


def words_of(key: str) -> list[str]:
    """The values of a key that are words."""
    check = CHECKS.get(key)
    check = check.check if isinstance(check, OrNone) else check
    if check is flag:
        return ["true", "false"]
    return [word for word in getattr(check, "words", ()) if word and word.isidentifier()]


def as_text(value: Any) -> str:
    """A value as it would be typed."""
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def is_own_number(key: str, value: Any) -> bool:
    """Whether it is a number of a rule, optimizer or penalty, of which each model may have its own."""
    group, _, name = key.partition(".")
    return (
        group in ("rule", "optimizer", "penalty")
        and name not in ("", "name", "loss", "stop", "tie")
        and not isinstance(value, bool)
    )


def checked(key: str, value: Any) -> Any:
    """The value in its key's own type, or one error that names both."""
    check = CHECKS.get(key, Number() if is_own_number(key, value) else lambda anything: anything)
    try:
        return check(value)
    except InputError as error:
        raise InputError(f"{key}={as_text(value)} {error}") from None
