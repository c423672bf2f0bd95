"""Where a file has two plausible readings there is one question, and its keys give the right table."""

import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from perceptron_lab import InputError
from perceptron_lab.api.planning import plan_for
from perceptron_lab.config.request import Request
from perceptron_lab.datasets.real import open_real
from perceptron_lab.datasets.record import Streams
from perceptron_lab.sweeps.sources import Sources


def read(path, *overrides):
    request = Request.parse(["experiment=null", "dataset=file", f"dataset.path={path}", *overrides])
    sources = Sources()
    plan = plan_for(request.resolve()[0], sources)
    (subgrid,) = plan.subgrids
    data_info = plan.data_info(subgrid)
    sets = sources.dataset(subgrid, data_info).draw(Streams(None, np.zeros(1, int)))
    return data_info, sets.train


def advice(text, rule="perceptron"):
    Path("data.csv").write_text(text)
    with pytest.raises(InputError) as question:
        read("data.csv", f"rule={rule}")
    return shlex.split(str(question.value).rpartition("set: ")[2])


def rows(count, line):
    return "".join(f"{line(i)}\n" for i in range(count))


ASKED = {
    "label first, two values": ("1,0,1,0\n-1,1,0,0\n1,0,1,1\n-1,1,0,1\n1,1,1,0\n", 3, ("-1", "1")),
    "label first, words": (rows(8, lambda i: f"{'KP'[i % 2]},{i % 5},{9 - i},{i % 3}"), 3, ("K", "P")),
    "label first, last constant": ("0,0,0,0\n1,0,9,0\n2,7,0,0\n0,0,1,0\n1,0,8,0\n2,6,0,0\n", 3, ("0", "1", "2")),
    "few digits": ("3,0,5,0\n1,0,9,0\n2,7,0,0\n1,0,9,0\n4,7,0,0\n", 3, ("1", "2", "3", "4")),
    "species first, gaps": (
        "species,mass,sex\n" + rows(12, lambda i: f"{'ABC'[i % 3]},{i / 7},{['m', 'f', '', 'f'][i % 4]}"),
        3,
        ("A", "B", "C"),
    ),
    "words first, a count last": (rows(24, lambda i: f"{'MFI'[i % 3]},{i / 7},{i % 4 + 5}"), 4, ("5", "6", "7", "8")),
    "one-hot targets": (
        rows(6, lambda i: f"{i / 3},{i / 7}," + ["1,-1,-1", "-1,1,-1", "-1,-1,1"][i % 3]),
        2,
        ("0", "1", "2"),
    ),
    "case matters": (
        "gene,b,sick\n" + rows(12, lambda i: f"{['AA', 'Aa', 'aa'][i % 3]},{i / 7},{['no', 'yes'][i % 2]}"),
        4,
        ("no", "yes"),
    ),
    "case is a slip": (
        rows(12, lambda i: f"{i / 3},{i / 7},{['no', 'yes', 'no', 'yes', 'Yes.'][i % 5]}"),
        2,
        ("no", "yes"),
    ),
    "short names": ("0,1,2,c\np,x,s,c\ne,b,y,g\ne,x,y,c\np,b,s,g\ne,x,s,g\n", 6, ("c", "g")),
    "a number or more": (
        "seats,ok\n" + rows(6, lambda i: f"{['2', '4', 'more'][i % 3]},{['no', 'yes'][i % 2]}"),
        3,
        ("no", "yes"),
    ),
    "header at the bottom": ("1.5,2,3,0\n2.5,1,3,0\n0.5,4,5,1\nacid,sugar,,\n", 3, ("0", "1")),
    "an id, a gap and names": (
        rows(12, lambda i: f"{700001 + 13 * i},{i / 7 if i else '?'},n{i},{i % 2}"),
        1,
        ("0", "1"),
    ),
}


@pytest.mark.parametrize(("text", "features", "classes"), ASKED.values(), ids=ASKED)
def test_one_question_leads_to_the_right_table(text, features, classes):
    data_info, train = read("data.csv", *advice(text))
    assert (data_info.features, data_info.classes) == (features, classes)
    assert train.y.size >= text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        rows(80, lambda i: f"{i % 17},{i / 7},{i % 2}"),
        rows(80, lambda i: f"{i % 2},0,{i / 7},{'gb'[i % 3 == 0]}"),
        "0,0,0\n0,1,1\n1,0,1\n1,1,0\n",
        "outlook,wind,class\n" + rows(9, lambda i: f"{'abc'[i % 3]},{'xy'[i % 2]},{'pq'[i < 4]}"),
    ],
)
def test_a_file_with_one_plausible_reading_needs_no_key(text):
    Path("data.csv").write_text(text)
    assert f"label column {text.partition(chr(10))[0].count(',')}" in read("data.csv")[0].description.replace(
        "'class'", "2"
    )


def test_the_question_shows_the_columns_and_covers_every_rule(lab):
    Path("data.csv").write_text("kind,size,grade\n" + rows(12, lambda i: f"{'ab'[i % 2]},{i % 7},{i % 3}"))
    printed = lab("sweep dataset=file dataset.path=data.csv", status=2).err
    assert re.search(r"0 +kind +words, 2 different +a, b", printed)
    assert not Path("outputs").exists()
    lab("sweep dataset=file dataset.path=data.csv lr=0.01 seed=0 max_epochs=2 dataset.label=grade")


def test_random_tables_in_random_dialects_come_back_exactly_or_get_a_question():
    rng = random.Random(0)
    outcomes = []
    for trial in range(300):
        count = rng.randint(4, 40)
        width = rng.randint(1, 5)
        x = [
            [round(rng.gauss(0, 10 ** rng.randint(0, 3)), rng.randint(1, 4)) for _ in range(width)]
            for _ in range(count)
        ]
        classes = rng.choice([("no", "yes"), ("-1", "1"), ("0", "1"), ("grün", "rot")])
        y = [0, 1, *(rng.randint(0, 1) for _ in range(count - 2))]
        separator = rng.choice([",", ", ", ";", "\t", "|", " ", "   "])
        decimal = rng.choice(".,") if separator in (";", "\t") else "."
        quote = rng.choice(["", '"']) if separator.strip() else ""
        table = [
            [*(str(value).replace(".", decimal) for value in row), classes[label]]
            for row, label in zip(x, y, strict=True)
        ]
        if rng.random() < 0.3:
            table = [[row[-1], *row[:-1]] for row in table]
        table[:0] = [[f"c{index}" for index in range(width + 1)]] * rng.randint(0, 1)
        lines = [
            separator.join(quote + cell + quote for cell in row) + rng.choice(["", "", separator]) for row in table
        ]
        lines.insert(rng.randrange(len(lines)), "")
        ending = rng.choice(["\n", "\r\n", "\r"])
        text = (
            rng.choice(["", "\ufeff"])
            + rng.choice(["", f"Results{ending}"])
            + ending.join(lines)
            + rng.choice(["", ending])
        )
        Path(f"{trial}.csv").write_bytes(text.encode())
        try:
            train = open_real("file", {"path": f"{trial}.csv"}, wants_classes=True).draw(
                Streams(None, np.zeros(1, int))
            )[0]
        except InputError as question:
            outcomes.append("asked" if "dataset." in str(question) else text)
        else:
            is_exact = train.x.tolist() == [x] and (train.y > 0).tolist() == [y]
            outcomes.append("read" if is_exact else text)
    assert set(outcomes) == {"read", "asked"}
    assert outcomes.count("read") > 180


def test_a_stray_word_among_whole_labels_gets_a_question():
    text = "size,label\n" + rows(12, lambda i: f"{i / 7},{i % 3 if i != 5 else 'many'}")
    answers = advice(text, rule="delta")
    assert answers == ["dataset.missing=drop", "dataset.task=classes"]
    data_info, _ = read("data.csv", *answers)
    assert (data_info.samples, data_info.classes) == (11, ("0", "1", "2"))
