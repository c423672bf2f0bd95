"""One perceptron as a scikit-learn estimator, for `Pipeline`, `GridSearchCV` and `cross_val_score`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from perceptron_lab.engine.checks import checked_weights
from perceptron_lab.model import PerceptronBatch

NUMBERS = frozendict(accept_sparse="csr", dtype=[np.float64, np.float32])


class _Estimator(BaseEstimator):
    """The parameters are `PerceptronBatch`'s. `options` holds any others, such as `{"margin": 0.5}`."""

    model_: PerceptronBatch

    def __init__(
        self,
        rule: Any = None,
        lr: float | str = "auto",
        *,
        optimizer: Any = "sgd",
        penalty: str = "none",
        alpha: float = 1e-4,
        schedule: str = "constant",
        max_epochs: int = 20,
        stop: str = "never",
        keep: str = "average",
        order: str = "shuffled",
        batch_size: int | str = 1,
        fit_bias: bool = True,
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ):
        self.rule, self.lr, self.optimizer, self.penalty, self.alpha = rule, lr, optimizer, penalty, alpha
        self.schedule, self.max_epochs, self.stop, self.keep, self.order = schedule, max_epochs, stop, keep, order
        self.batch_size, self.fit_bias, self.options, self.random_state = batch_size, fit_bias, options, random_state

    def _start(self, x: Any, classes: int) -> None:
        keywords = self.get_params(deep=False) | {"rule": self.rule or ("perceptron" if classes else "delta")}
        options, seed, alpha = (keywords.pop(name) for name in ("options", "random_state", "alpha"))
        seed = seed if isinstance(seed, int) else check_random_state(seed).randint(2**31)
        keywords["lr"] = 1.0 if self.lr == "auto" else self.lr
        if classes and keywords["rule"] == "perceptron":
            # Or it may come to rest with a sample on its boundary, which the average then crosses.
            keywords["tie"] = "mistake"
        keywords |= {"init": "zeros", "seed": seed} | ({"alpha": alpha} if self.penalty != "none" else {})
        self.model_ = PerceptronBatch(x.shape[1], classes=classes, **keywords | (options or {}))

    def _limit_rate(self, x: Any, sample_weight: Any) -> None:
        """`auto` is the largest rate at which no step of the delta rule on any sample so far overshoots."""
        if self.lr == "auto" and (sample_weight is None or np.asarray(sample_weight).any()):
            weights = 1.0 if sample_weight is None else checked_weights(sample_weight, x.shape[:1])
            self.model_.lr.clamp_(max=1 / float(np.max(weights * (1 + row_norms(x, squared=True)))))

    def _scores(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_(validate_data(self, x, reset=False, **NUMBERS))[0].cpu().numpy()

    def _note(self) -> Self:
        if self.model_.status[0] == "diverged":
            raise ValueError("The weights diverged. Use a smaller lr, or scale the features.")
        shape = (-1,) * isinstance(self, ClassifierMixin)
        self.coef_ = self.model_.weight.cpu().numpy().reshape(*shape, self.model_.features)
        self.intercept_, self.n_iter_ = self.model_.bias.cpu().numpy().ravel(), int(self.model_.epochs[0])
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class PerceptronClassifier(ClassifierMixin, _Estimator):
    """By default, the averaged perceptron. For class weights, give `options={"class_weight": "balanced"}`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, **NUMBERS)
        check_classification_targets(y)
        self._declare(x, y)
        self._limit_rate(x, sample_weight)
        self.model_.fit(x, self.classes_.searchsorted(y), sample_weight)
        return self._note()

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        x, y = validate_data(self, X, y, reset=is_first, **NUMBERS)
        check_classification_targets(y)
        if is_first:
            self._declare(x, y if classes is None else classes)
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has labels that are not among the classes, {self.classes_}.")
        declared = np.arange(len(self.classes_))
        self._limit_rate(x, sample_weight)
        self.model_.partial_fit(x, self.classes_.searchsorted(y), declared, sample_weight)
        return self._note()

    def _declare(self, x: Any, labels: Any) -> None:
        self.classes_ = unique_labels(labels)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two or more.")
        self._start(x, len(self.classes_))

    def decision_function(self, X: Any) -> np.ndarray:
        return self._scores(X)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[np.asarray(self.model_.predict(validate_data(self, X, reset=False, **NUMBERS))[0])]


class PerceptronRegressor(RegressorMixin, _Estimator):
    """By default, the averaged delta rule."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, y_numeric=True, **NUMBERS)
        self._start(x, 0)
        self._limit_rate(x, sample_weight)
        self.model_.fit(x, y.astype(float), sample_weight)
        self._note()
        self._warn_if_worse_than_a_constant(x, y.astype(float), sample_weight)
        return self

    def _warn_if_worse_than_a_constant(self, x: Any, y: np.ndarray, sample_weight: Any) -> None:
        weights = None if sample_weight is None else np.asarray(sample_weight)
        mean = np.average(y, weights=weights)
        constant_loss = np.average((y - mean) ** 2, weights=weights)
        own_loss = np.average((x @ self.coef_ + self.intercept_ - y) ** 2, weights=weights)
        if own_loss > constant_loss > 0:
            message = (
                f"The model fits its training rows worse than their mean (R^2 is {1 - own_loss / constant_loss:.3g}). "
                "Scale the features, as with StandardScaler, or raise max_epochs."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        x, y = validate_data(self, X, y, reset=is_first, y_numeric=True, **NUMBERS)
        if is_first:
            self._start(x, 0)
        self._limit_rate(x, sample_weight)
        self.model_.partial_fit(x, y.astype(float), sample_weight=sample_weight)
        return self._note()

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)
