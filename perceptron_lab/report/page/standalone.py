"""report.html: the page with its views built in, so that it needs no server and no network."""

import base64
import gzip
import itertools
import json
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.errors import InputError
from perceptron_lab.report import overview
from perceptron_lab.report.page import privacy
from perceptron_lab.report.page.listing import Listed, listing
from perceptron_lab.report.page.markup import asset, html
from perceptron_lab.report.page.side_by_side import side_by_side
from perceptron_lab.report.page.sweep import Address, SweepViews
from perceptron_lab.report.renderer import script_bundle

CHOICE_BYTES = 4 * 10**6  # of the views that the forms choose, before compression
FEATURED_GROUPS = 4
REPLAY_WORK = 5e7  # multiply-adds for one run
EARLY_STEPS = 12  # fewer than in the tab, as every sweep waits for them
MISSING = "This view is not built into the file. The Perceptrons tab of TensorBoard has it."


def standalone(sweeps: Sequence[SweepViews], with_text: bool = False) -> str:
    """Only `with_text` does it hold the text of the user's rows, and absolute paths."""
    short_paths = {} if with_text else privacy.short_paths(sweeps)
    sweeps = sweeps if with_text else [privacy.for_sending(each) for each in sweeps]
    views = {"missing": html("notice", text=MISSING)}
    for each in sweeps:
        views |= {urlencode({"sweep": each.name, **address}): view for address, view in _built_in(each)}
    for chosen in [*itertools.combinations(sweeps, 2), *[sweeps] * (len(sweeps) > 2)]:
        views[urlencode([("sweep", each.name) for each in chosen])] = side_by_side(chosen)
    listed = [Listed(s.name, str(s.folder), s.outcome.plan, "unfinished" * s.outcome.partial) for s in sweeps]
    views = {address: privacy.with_short_paths(view, short_paths) for address, view in views.items()}
    opening = views[urlencode([("sweep", each.name) for each in sweeps])]
    return html(
        "document",
        title=" | ".join(overview.title(each.outcome.plan) for each in sweeps),
        body=html("shell", listing=privacy.with_short_paths(listing(listed), short_paths), main=opening),
        style=asset("page.css"),
        answers=base64.b64encode(gzip.compress(json.dumps(views).encode(), 3, mtime=0)).decode(),
        bundle=script_bundle(),
        script=asset("page.js"),
    )


def _built_in(sweep: SweepViews) -> Iterator[tuple[Address, str]]:
    def viewed(address: Address) -> tuple[Address, str]:
        try:
            return address, sweep.view(address)
        except InputError as error:
            return address, html("notice", text=str(error))

    yield {}, sweep.view({})
    if not sweep.outcome.groups:
        return
    yield from map(viewed, [{"ranking": ""}, *({"chart": name} for name in sweep.charts.names)])
    yield from _featured_runs(sweep)
    size = 0
    for address, view in map(viewed, sweep.choices()):
        yield address, view
        if (size := size + len(view)) > CHOICE_BYTES:
            break


def _featured_runs(sweep: SweepViews) -> Iterator[tuple[Address, str]]:
    """The fastest, median and slowest of a few groups' leading settings."""
    groups = [best.group for best in sweep.outcome.winners] or sweep.outcome.groups
    for setting in (int(group.leader["setting"]) for group in spread_over(groups, FEATURED_GROUPS)):
        yield {"setting": str(setting)}, sweep.runs.setting(setting)
        group, runs = sweep.runs.ordered(setting)
        work = group.outline.heads * (group.outline.samples + group.outline.test_samples) * (group.outline.features + 1)
        for row in set(sweep.runs.featured(group, runs).values()):
            yield {"row": str(row)}, sweep.runs.run(row, runs["epochs"][row] * work <= REPLAY_WORK, EARLY_STEPS)
