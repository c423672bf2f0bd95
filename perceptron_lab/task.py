"""What the perceptrons are asked to predict: a number, one of two classes, or one of several."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """The kind of a dataset's targets, and the weight vectors that it takes to predict them."""

    classes: int  # 0 for regression

    @property
    def is_regression(self) -> bool:
        return self.classes == 0

    @property
    def is_classification(self) -> bool:
        return not self.is_regression

    @property
    def is_binary(self) -> bool:
        """Whether one weight vector tells the classes apart, by the sign of its score."""
        return self.is_classification and not self.is_multiclass

    @property
    def is_multiclass(self) -> bool:
        """Whether each class has a weight vector of its own, trained against the rest."""
        return self.classes > 2

    @property
    def heads(self) -> int:
        """The number of weight vectors in one row of results."""
        return self.classes if self.is_multiclass else 1
