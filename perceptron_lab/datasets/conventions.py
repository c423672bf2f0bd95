"""The choices in reading real data that no key sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

CONVENTIONS_KEY = "conventions"


@dataclass(frozen=True)
class Conventions:
    """How real data is read where the user has no say.

    A new sweep has the defaults. A migration gives an older folder the conventions that it was trained under.
    """

    # A word, level or LIBSVM index that only held-out rows have gives no feature.
    features_from_training_rows: bool = True
    # A row of weight 0 is left out, and has no say in filling or standardizing.
    drops_weightless_rows: bool = True
    # Standardizing makes a column that is constant in training 0 in all other rows too. Otherwise it only centres it.
    zeroes_constant_columns: bool = True
    # The kernel of sparse rows is computed from them as they are, which rounds differently from dense rows.
    keeps_kernel_rows_sparse: bool = True
    # A file of labels replaces the label that a format holds itself. Otherwise that label becomes a feature.
    labels_file_replaces_label: bool = True
    # An npz or MATLAB file may call its validation arrays X_val or X_valid, as well as X_validation.
    knows_short_validation_names: bool = True
    # Held-out rows that copy the training rows are refused, as are doubtful quotes that nobody was asked about.
    refuses_doubtful_files: bool = True

    @classmethod
    def of(cls, dataset_keys: Mapping[str, Any]) -> Self:
        """The conventions that a dataset's keys carry, or else the defaults."""
        return cls(**dataset_keys.get(CONVENTIONS_KEY, {}))
