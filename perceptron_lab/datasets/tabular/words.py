"""A column of text as a bag of words, by scikit-learn's vectorizer."""

__lazy_modules__ = ["sklearn.feature_extraction.text"]

import re
import unicodedata
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from perceptron_lab.datasets.tabular.column import MISSING, Column
from perceptron_lab.errors import InputError

# The scripts that put no space between words: Thai and Lao, Myanmar, Khmer, the kana, and the Chinese characters.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
JOINERS = "\u200c\u200d"  # which stand inside Persian and Indic words


def vocabulary_of(column: Column, ngrams: int, tokens: str) -> list[str]:
    """The words in a column's texts, and their runs of up to `ngrams`, sorted."""
    texts = [] if column.codes is None else _distinct_texts(column)[0]  # to train on numbers alone is a slip
    vectorizer = _vectorizer(texts, ngrams, tokens)
    try:
        vectorizer.fit(texts)
    except ValueError:
        raise InputError("The column that dataset.text names has no words.") from None
    return vectorizer.get_feature_names_out().tolist()


def count_words(column: Column, vocabulary: list[str], ngrams: int, binary: bool, tokens: str) -> Any:
    """How often each row has each word, or if `binary` whether it has it, as a sparse matrix [row, word]."""
    texts, text_of_row = _distinct_texts(column)
    vectorizer = _vectorizer(texts, ngrams, tokens, vocabulary=vocabulary, binary=binary)
    return vectorizer.transform(texts)[text_of_row]


def _distinct_texts(column: Column) -> tuple[list[str], Any]:
    """The texts that some row has, and each row's index into them. An empty cell is an empty text."""
    if column.codes is None:  # as in a few new rows whose texts all happen to be numbers
        numbers, text_of_row = np.unique(column.numbers, return_inverse=True)
        return ["" if np.isnan(number) else str(number).removesuffix(".0") for number in numbers.tolist()], text_of_row
    codes, text_of_row = np.unique(column.codes, return_inverse=True)
    texts = ["" if code == MISSING else str(column.words[code]) for code in codes]
    return texts, text_of_row


def _vectorizer(texts: list[str], ngrams: int, tokens: str, **options: Any) -> Any:
    """A vectorizer whose `tokens` are whole `words` in any script, or scikit-learn's runs of `two_letters` or more."""
    if tokens == "words":
        options["preprocessor"] = _plain_spelling
        options["token_pattern"] = _word_pattern(texts)
    return CountVectorizer(ngram_range=(1, ngrams), dtype=float, **options)


def _plain_spelling(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def _word_pattern(texts: list[str]) -> str:
    """A pattern for a run of letters and digits with their accents, or for one character of an unspaced script."""
    beyond_ascii = " ".join(text for text in texts if not text.isascii())
    characters = "".join(set(_plain_spelling(beyond_ascii)))
    marks = "".join(filter(_is_mark, characters))
    if not marks and not re.search(f"[{UNSPACED}]", characters):
        return r"\w+"  # which then finds the same, and sooner
    its_marks = f"[{JOINERS}{marks}]*"
    unspaced_character = rf"(?=\w)[{UNSPACED}]{its_marks}"
    spaced_word = rf"(?:[^\W{UNSPACED}]{its_marks})+"
    return f"{unspaced_character}|{spaced_word}"


def _is_mark(character: str) -> bool:
    """Whether it belongs to the letter before it, as an accent or a vowel sign does."""
    return character in JOINERS or unicodedata.category(character).startswith("M")
