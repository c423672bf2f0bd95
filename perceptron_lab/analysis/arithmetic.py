"""The formulas that a study's checks may hold. They are read, never run as code."""

import ast
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perceptron_lab.errors import InputError

OPERATORS = frozendict(
    {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.float_power}
)
FUNCTIONS = ("sqrt", "exp", "log", "cos", "sin", "arccos", "abs")


def evaluate(formula: str, value_of: Callable[[str], Any]) -> Any:
    """Return a formula's value. `value_of` is asked for each name, such as `lr` or `dataset.features`."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number) | float(number)):
                return float(number)
            case ast.Name("pi"):
                return math.pi
            case ast.Name() | ast.Attribute(ast.Name()):
                return value_of(ast.unparse(node))
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return OPERATORS[type(operator)](value(left), value(right))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return getattr(np, name)(value(argument))
        raise SyntaxError

    try:
        with np.errstate(all="ignore"):
            return value(ast.parse(str(formula).strip(), mode="eval").body)
    except SyntaxError:
        raise InputError(
            f"Cannot read the formula `{formula}`. It takes keys, numbers, pi, + - * / ** and {', '.join(FUNCTIONS)}."
        ) from None
