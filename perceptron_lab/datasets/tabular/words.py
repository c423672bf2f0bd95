"""A column of text as a bag of words, by scikit-learn's vectorizer."""

__lazy_modules__ = ["sklearn.feature_extraction.text"]

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from perceptron_lab.datasets.tabular.table import Column
from perceptron_lab.errors import InputError


def vocabulary_of(column: Column, ngrams: int) -> list[str]:
    try:
        return _vectorizer(ngrams).fit(_texts(column)[0]).get_feature_names_out().tolist()
    except ValueError:
        raise InputError("The column that dataset.text names has no words of two letters or more.") from None


def count_words(column: Column, vocabulary: list[str], ngrams: int, binary: bool) -> Any:
    """[row, word], sparse."""
    texts, codes = _texts(column)
    return _vectorizer(ngrams, vocabulary=vocabulary, binary=binary).transform(texts)[codes]


def _texts(column: Column) -> tuple[list[str], Any]:
    """Those that some row has, and each row's place among them. An empty cell is an empty text."""
    if column.codes is None:
        return [""], np.zeros(len(column.numbers), int)
    used, places = np.unique(column.codes, return_inverse=True)
    return [str(column.words[code]) if code >= 0 else "" for code in used], places


def _vectorizer(ngrams: int, **options: Any) -> Any:
    return CountVectorizer(ngram_range=(1, ngrams), dtype=float, **options)
