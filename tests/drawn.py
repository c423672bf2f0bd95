"""Reads what a chart draws out of its Vega-Lite description."""

import base64
import io

import numpy as np
import pandas as pd
from PIL import Image


def layers(done, chart, mark):
    """The rows of each layer with this mark, from the bottom layer up, in a chart of one panel."""
    spec = done.chart(chart).to_dict()
    (panel,) = spec["concat"]
    tables = []
    for layer in panel["layer"]:
        if layer["mark"]["type"] == mark:
            data = layer["data"]
            rows = spec["datasets"][data["name"]] if "name" in data else data["values"]
            tables.append(pd.DataFrame(rows))
    return tables


def pixels_of(data_url):
    """The pixels [row, column, RGB] of an image layer's picture."""
    _, _, encoded = data_url.partition(",")
    image = Image.open(io.BytesIO(base64.b64decode(encoded)))
    return np.array(image.convert("RGB"))


def names_from_the_top(done, chart):
    """The labels on the y axis of a chart of one panel, which decide the order of its bars."""
    (panel,) = done.chart(chart).to_dict()["concat"]
    return panel["encoding"]["y"]["scale"]["domain"]
