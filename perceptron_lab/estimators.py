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
from perceptron_lab.learning.learner import Learner
from perceptron_lab.learning.optimizers import OPTIMIZERS
from perceptron_lab.learning.penalties import ALPHA, PENALTIES
from perceptron_lab.learning.schedules import SCHEDULES
from perceptron_lab.model import PerceptronBatch
from perceptron_lab.task import Task

NUMBERS = frozendict(accept_sparse="csr", dtype=[np.float64, np.float32])  # what `validate_data` lets through
RANDOM_SEEDS = 2**31
HIGHEST_AUTO_RATE = 1.0


class _Estimator(BaseEstimator):
    """What both estimators share: a `PerceptronBatch` of one model, in `model_`.

    The parameters are that class's. A default that is written out here differs from the key's own, and
    `options` holds any other keys, such as `{"margin": 0.5}`.
    """

    model_: PerceptronBatch
    coef_: np.ndarray

    def __init__(
        self,
        rule: Any = None,
        lr: float | str = "auto",
        *,
        optimizer: Any = OPTIMIZERS.default,
        penalty: Any = PENALTIES.default,
        alpha: float = ALPHA.default,
        schedule: Any = SCHEDULES.default,
        max_epochs: int = 20,
        stop: str = "never",
        keep: str = "average",
        order: str = Learner.order,
        batch_size: int | str = Learner.batch_size,
        fit_bias: bool = Learner.fit_bias,
        options: dict[str, Any] | None = None,
        random_state: Any = Learner.seed,
    ):
        self.rule = rule
        self.lr = lr
        self.optimizer = optimizer
        self.penalty = penalty
        self.alpha = alpha
        self.schedule = schedule
        self.max_epochs = max_epochs
        self.stop = stop
        self.keep = keep
        self.order = order
        self.batch_size = batch_size
        self.fit_bias = fit_bias
        self.options = options
        self.random_state = random_state

    def _make_model(self, features: int, task: Task) -> None:
        keywords = self.get_params(deep=False)
        del keywords["options"], keywords["random_state"]
        keywords["init"] = "zeros"
        keywords["seed"] = self._seed()
        if not self.rule:
            keywords["rule"] = "delta" if task.is_regression else "perceptron"
        if self.lr == "auto":
            keywords["lr"] = HIGHEST_AUTO_RATE
        if self.penalty == "none":
            del keywords["alpha"]
        if task.is_classification and keywords["rule"] == "perceptron":
            # Or it may come to rest with a sample on its boundary, which the average then crosses.
            keywords["tie"] = "mistake"
        keywords |= self.options or {}
        self.model_ = PerceptronBatch(features, classes=task.classes, **keywords)

    def _seed(self) -> int:
        if isinstance(self.random_state, int):
            return self.random_state
        return check_random_state(self.random_state).randint(RANDOM_SEEDS)

    def _limit_rate(self, x: Any, sample_weight: Any) -> None:
        """Lower an `auto` rate to the largest at which no step of the delta rule on any sample so far overshoots."""
        if self.lr != "auto":
            return
        if sample_weight is not None and not np.asarray(sample_weight).any():
            return
        weights = 1.0 if sample_weight is None else checked_weights(sample_weight, x.shape[:1])
        squared_lengths = 1 + row_norms(x, squared=True)  # with the bias's feature
        self.model_.lr.clamp_(max=1 / float(np.max(weights * squared_lengths)))

    def _checked_features(self, X: Any) -> Any:
        """The rows to predict for, checked against those that it was fitted on."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **NUMBERS)

    def _scores(self, X: Any) -> np.ndarray:
        x = self._checked_features(X)
        return self.model_(x)[0].cpu().numpy()

    def _set_fitted_attributes(self) -> None:
        if self.model_.status[0] == "diverged":
            raise ValueError("The weights diverged. Use a smaller lr, or scale the features.")
        weights = self.model_.weight.cpu().numpy()
        if isinstance(self, ClassifierMixin):
            self.coef_ = weights.reshape(-1, self.model_.features)
        else:
            self.coef_ = weights.reshape(self.model_.features)
        self.intercept_ = self.model_.bias.cpu().numpy().ravel()
        self.n_iter_ = int(self.model_.epochs[0])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class PerceptronClassifier(ClassifierMixin, _Estimator):
    """A linear classifier, by default the averaged perceptron.

    For class weights, give `options={"class_weight": "balanced"}`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model on these rows."""
        x, y = validate_data(self, X, y, **NUMBERS)
        check_classification_targets(y)
        self._make_classifier(x.shape[1], y)
        self._limit_rate(x, sample_weight)
        self.model_.fit(x, self.classes_.searchsorted(y), sample_weight)
        self._set_fitted_attributes()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on training, with one pass over these rows. The first call takes `classes`, if y lacks some."""
        is_first = not self.__sklearn_is_fitted__()
        x, y = validate_data(self, X, y, reset=is_first, **NUMBERS)
        check_classification_targets(y)
        if is_first:
            self._make_classifier(x.shape[1], y if classes is None else classes)
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has labels that are not among the classes, {self.classes_}.")
        all_indices = np.arange(len(self.classes_))
        self._limit_rate(x, sample_weight)
        self.model_.partial_fit(x, self.classes_.searchsorted(y), all_indices, sample_weight)
        self._set_fitted_attributes()
        return self

    def _make_classifier(self, features: int, labels: Any) -> None:
        self.classes_ = unique_labels(labels)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two or more.")
        self._make_model(features, Task(len(self.classes_)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for each class or, of two classes, for the second."""
        return self._scores(X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's predicted class."""
        x = self._checked_features(X)
        indices = np.asarray(self.model_.predict(x)[0])
        return self.classes_[indices]


class PerceptronRegressor(RegressorMixin, _Estimator):
    """A linear regressor, by default the averaged delta rule."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model on these rows."""
        x, y = validate_data(self, X, y, y_numeric=True, **NUMBERS)
        y = y.astype(float)
        self._make_model(x.shape[1], Task(classes=0))
        self._limit_rate(x, sample_weight)
        self.model_.fit(x, y, sample_weight)
        self._set_fitted_attributes()
        self._warn_if_worse_than_a_constant(x, y, sample_weight)
        return self

    def _warn_if_worse_than_a_constant(self, x: Any, y: np.ndarray, sample_weight: Any) -> None:
        weights = None if sample_weight is None else np.asarray(sample_weight)
        mean = np.average(y, weights=weights)
        constant_loss = np.average((y - mean) ** 2, weights=weights)
        predictions = x @ self.coef_ + self.intercept_
        model_loss = np.average((predictions - y) ** 2, weights=weights)
        if model_loss > constant_loss > 0:
            r_squared = 1 - model_loss / constant_loss
            message = (
                f"The model fits its training rows worse than their mean (R^2 is {r_squared:.3g}). "
                "Scale the features, as with StandardScaler, or raise max_epochs."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on training, with one pass over these rows."""
        is_first = not self.__sklearn_is_fitted__()
        x, y = validate_data(self, X, y, reset=is_first, y_numeric=True, **NUMBERS)
        if is_first:
            self._make_model(x.shape[1], Task(classes=0))
        self._limit_rate(x, sample_weight)
        self.model_.partial_fit(x, y.astype(float), sample_weight=sample_weight)
        self._set_fitted_attributes()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's predicted value."""
        return self._scores(X)
