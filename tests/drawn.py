"""Reads what a chart draws out of its Vega-Lite description."""

import pandas as pd


def layers(done, chart, mark):
    """The rows of each layer with this mark, from the bottom layer up, in a chart of one panel."""
    spec = done.chart(chart).to_dict()
    (panel,) = spec["concat"]
    found = []
    for layer in panel["layer"]:
        if layer["mark"]["type"] == mark:
            data = layer["data"]
            rows = spec["datasets"][data["name"]] if "name" in data else data["values"]
            found.append(pd.DataFrame(rows))
    return found


def names_from_the_top(done, chart):
    """The labels on the y axis of a chart of one panel, which decide the order of its bars."""
    (panel,) = done.chart(chart).to_dict()["concat"]
    return panel["encoding"]["y"]["scale"]["domain"]
