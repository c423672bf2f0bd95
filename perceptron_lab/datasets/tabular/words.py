"""A column of text as a bag of words, by scikit-learn's vectorizer."""

__lazy_modules__ = ["sklearn.feature_extraction.text"]

import re
import unicodedata
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from perceptron_lab.datasets.tabular.table import Column
from perceptron_lab.errors import InputError

# The scripts that put no space between words: Thai and Lao, Myanmar, Khmer, the kana, and the Chinese characters.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
JOINERS = "\u200c\u200d"  # which stand inside Persian and Indic words


def vocabulary_of(column: Column, ngrams: int, tokens: str) -> list[str]:
    texts, _ = _texts(column)
    try:
        return _vectorizer(texts, ngrams, tokens).fit(texts).get_feature_names_out().tolist()
    except ValueError:
        raise InputError("The column that dataset.text names has no words.") from None


def count_words(column: Column, vocabulary: list[str], ngrams: int, binary: bool, tokens: str) -> Any:
    """[row, word], sparse."""
    texts, codes = _texts(column)
    return _vectorizer(texts, ngrams, tokens, vocabulary=vocabulary, binary=binary).transform(texts)[codes]


def _texts(column: Column) -> tuple[list[str], Any]:
    """Those that some row has, and each row's place among them. An empty cell is an empty text."""
    if column.codes is None:
        return [""], np.zeros(len(column.numbers), int)
    used, places = np.unique(column.codes, return_inverse=True)
    return [str(column.words[code]) if code >= 0 else "" for code in used], places


def _vectorizer(texts: list[str], ngrams: int, tokens: str, **options: Any) -> Any:
    """`tokens` is `words` or, for what format version 2 stored, scikit-learn's runs of `two_letters` or more."""
    if tokens == "words":
        options |= {"preprocessor": _plain_spelling, "token_pattern": _word_pattern(texts)}
    return CountVectorizer(ngram_range=(1, ngrams), dtype=float, **options)


def _plain_spelling(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def _word_pattern(texts: list[str]) -> str:
    """A run of letters and digits with their accents and vowel signs, or one character of an unspaced script."""
    letters = "".join(set(_plain_spelling(" ".join(text for text in texts if not text.isascii()))))
    marks = "".join(letter for letter in letters if letter in JOINERS or unicodedata.category(letter).startswith("M"))
    if not marks and not re.search(f"[{UNSPACED}]", letters):
        return r"\w+"  # which then finds the same, and sooner
    return rf"(?=\w)[{UNSPACED}][{JOINERS}{marks}]*|(?:[^\W{UNSPACED}][{JOINERS}{marks}]*)+"
