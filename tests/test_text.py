"""Text in any script, stray quotes, and kernels on sparse rows."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from perceptron_lab import InputError, PerceptronBatch


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["पानी ठंडा है", "पानी गरम है"], "गरम ठंडा पानी है"),
        (["I give 1 star", "I give 5 stars"], "1 5 give i star stars"),
        (["茶很好", "茶不好 ok"], "ok 不 好 很 茶"),
        (["ดีมาก", "ไม่ดี"], "ก ดี ม ม่ า ไ"),
        (["Café noir", "Cafe\u0301 crème"], "café crème noir"),
        (["می\u200cروم", "رفتم"], "رفتم می\u200cروم"),
    ],
    ids=["Hindi", "digits", "Chinese", "Thai", "accents", "Persian"],
)
def test_words_stay_whole_and_text_without_spaces_is_cut_into_characters(sweep, texts, words):
    rows = pd.DataFrame({"text": texts * 2, "label": ["a", "b"] * 2})
    done = sweep("dataset.text=text", data=rows)
    assert done.outcome.groups[0].data_info.feature_names == tuple(words.split())
    done.model(0).save("model.pt")
    assert PerceptronBatch.load("model.pt").predict(rows[:2]).tolist() == [["a", "b"]]


def messages(separator, label_first, quoted):
    """`quoted` gives the rows that get a stray quote, each at the start or at the end of its text."""
    lines = []
    for row in range(12):
        text = f"message number {row}"
        text = {"start": f'"{text}', "end": f'{text}"'}.get(quoted.get(row), text)
        label = ["ham", "spam"][row % 2]
        lines.append(separator.join([label, text] if label_first else [text, label]))
    Path("messages.txt").write_text("\n".join(lines) + "\n")
    return f"dataset=file dataset.path=messages.txt dataset.text={int(label_first)} dataset.header=false max_epochs=1"


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("label_first", [True, False])
@pytest.mark.parametrize("quoted", [{3: "start", 8: "end"}, {3: "start", 4: "end"}, {3: "start"}], ids=str)
def test_stray_quotes_swallow_no_rows_in_silence(sweep, separator, label_first, quoted):
    keys = messages(separator, label_first, quoted)
    with pytest.raises(InputError, match=r"(?s)row 4.*dataset\.quotes=false"):
        sweep(keys)
    assert sweep(f"{keys} dataset.quotes=false").outcome.groups[0].data_info.samples == 12


def test_stray_quotes_are_doubted_although_a_swallowed_row_has_a_rare_level(sweep):
    lines = [f"{'AB'[row % 2] if row != 6 else 'C'}\t{row % 2}\tnote {row}" for row in range(12)]
    lines[4] = lines[4].replace("note", '"note')
    lines[8] += '"'
    Path("notes.tsv").write_text("\n".join(["source\ty\tnote", *lines]))
    with pytest.raises(InputError, match=r"dataset\.quotes=false"):
        sweep("dataset=file dataset.path=notes.tsv dataset.text=note dataset.label=y")


def test_quoted_text_of_several_lines_needs_no_key(sweep, lab):
    texts = ["good,\nreally good", "bad\nvery, very bad\nso there", "fine", "poor"]
    pd.DataFrame({"text": texts * 2, "label": ["yes", "no"] * 4}).to_csv("lines.csv", index=False)
    assert sweep("dataset=file dataset.path=lines.csv dataset.text=text").outcome.groups[0].data_info.samples == 8

    keys = messages("\t", True, {3: "start", 8: "end"})
    assert sweep(f"{keys} dataset.quotes=true").outcome.groups[0].data_info.samples == 7
    sweep(f"{keys} dataset.quotes=false", folder="run")
    assert "12 predictions" in lab("predict run messages.txt").out

    sweep(messages("\t", True, {}), folder="clean")
    messages("\t", True, {3: "start", 8: "end"})
    Path("messages.txt").rename("new.txt")
    messages("\t", True, {})
    assert "dataset.quotes=false" in lab("predict clean new.txt", status=2).err


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_a_kernel_on_sparse_rows_is_scikit_learns_and_survives_every_command(lab, sweep, kernel):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 1200)) * (rng.random((12, 1200)) < 0.02)
    x[0, -1] = 1
    dump_svmlight_file(x, np.arange(12) % 2, "wide.txt", zero_based=False)
    keys = f"dataset=file dataset.path=wide.txt dataset.expand={kernel} dataset.gamma=0.1 max_epochs=5"
    done = sweep(keys, folder="run")
    done.model(0).save("model.pt")
    features = PerceptronBatch.load("model.pt").encoder.transform(x)
    expected = rbf_kernel(x, gamma=0.1) if kernel == "rbf" else polynomial_kernel(x, degree=2, gamma=0.1)
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-9)

    assert "12 predictions" in lab("predict run wide.txt").out
    assert "ended elsewhere" not in lab("trace run --row 0").out
    Path("run/results.parquet").unlink()
    assert "Training on" in lab("resume run").out


def test_a_kernel_on_text_makes_no_dense_copy(sweep):
    texts = [" ".join(f"w{row}x{word}" for word in range(100)) for row in range(400)]
    rows = pd.DataFrame({"note": texts, "y": [0, 1] * 200})
    dense_bytes = 8 * 400 * 40_000
    sweep("dataset.text=note dataset.expand=rbf max_epochs=1", data=rows[:20])  # loads the libraries
    tracemalloc.start()
    try:
        sweep("dataset.text=note dataset.expand=rbf max_epochs=1", data=rows)
        assert tracemalloc.get_traced_memory()[1] < dense_bytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("cells", "texts"), [(["5", "1"], ["5!", "1!"]), (["", ""], ["unheard of"] * 2)])
def test_new_texts_that_are_all_numbers_or_all_empty_are_still_texts(sweep, lab, cells, texts):
    rows = pd.DataFrame({"note": ["5 stars", "1 stars"] * 4, "size": range(8), "y": ["good", "bad"] * 4})
    rows.to_csv("rated.csv", index=False)
    keys = "dataset=file dataset.path=rated.csv dataset.text=note dataset.columns=[size] dataset.label=y"
    model = sweep(keys, folder="run").model(0)
    for name, notes in (("plain", cells), ("wordy", texts)):
        Path(f"{name}.csv").write_text(f"note,size\n{notes[0]},2\n{notes[1]},3\n")
        lab(f"predict run {name}.csv --output {name}_out.csv")
    plain, wordy = (pd.read_csv(f"{name}_out.csv") for name in ("plain", "wordy"))
    assert plain["score"].tolist() == wordy["score"].tolist()
    assert model(pd.read_csv("plain.csv")).equal(model(pd.DataFrame({"note": texts, "size": [2, 3]})))
