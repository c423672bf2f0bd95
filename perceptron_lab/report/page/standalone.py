"""report.html: the page with its views built in, so that it needs no server and no network."""

import base64
import gzip
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import urlencode

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.datasets.record import DataInfo
from perceptron_lab.errors import InputError
from perceptron_lab.report import plan_text
from perceptron_lab.report.page import privacy
from perceptron_lab.report.page.listing import ListedSweep, Status, listing
from perceptron_lab.report.page.markup import asset, html, notice
from perceptron_lab.report.page.runs import featured_runs
from perceptron_lab.report.page.side_by_side import side_by_side
from perceptron_lab.report.page.sweep import Address, SweepViews
from perceptron_lab.report.renderer import script_bundle

CHOICE_BYTES = 4 * 10**6  # of the views that the forms choose, before compression
FEATURED_GROUPS = 4
REPLAY_WORK = 5e7  # multiply-adds for one run
EARLY_STEPS = 12  # fewer than in the tab, as every sweep waits for them
MISSING = "This view is not built into the file. The Perceptrons tab of TensorBoard has it."


def standalone(sweeps: Sequence[SweepViews], with_text: bool = False) -> str:
    """The whole file. Only `with_text` does it hold the text of the user's rows, and absolute paths."""
    short_paths = {}
    if not with_text:
        short_paths = privacy.short_paths(sweeps)
        sweeps = [privacy.for_sending(sweep) for sweep in sweeps]
    views = {query: privacy.with_short_paths(view, short_paths) for query, view in _views_by_query(sweeps).items()}
    sweep_list = privacy.with_short_paths(listing([_listed(sweep) for sweep in sweeps]), short_paths)
    return html(
        "document",
        title=" | ".join(plan_text.title(sweep.outcome.plan) for sweep in sweeps),
        body=html("shell", listing=sweep_list, main=views[_opening_query(sweeps)]),
        style=asset("page.css"),
        packed_views=_packed(views),
        bundle=script_bundle(),
        script=asset("page.js"),
    )


def _listed(sweep: SweepViews) -> ListedSweep:
    status = Status.UNFINISHED if sweep.outcome.partial else Status.FINISHED
    return ListedSweep(sweep.name, str(sweep.folder), sweep.outcome.plan, status)


def _packed(views: Mapping[str, str]) -> str:
    """The views as text that page.js unpacks."""
    compressed = gzip.compress(json.dumps(views).encode(), compresslevel=3, mtime=0)
    return base64.b64encode(compressed).decode()


def _opening_query(sweeps: Sequence[SweepViews]) -> str:
    return urlencode([("sweep", sweep.name) for sweep in sweeps])


def _views_by_query(sweeps: Sequence[SweepViews]) -> dict[str, str]:
    """All that is built in: each sweep's views, each pair side by side, and all of them side by side."""
    views = {"missing": notice(MISSING)}
    for sweep in sweeps:
        for address, view in _views_of(sweep):
            views[urlencode({"sweep": sweep.name, **address})] = view
    for pair in itertools.combinations(sweeps, 2):
        views[_opening_query(pair)] = side_by_side(pair)
    if len(sweeps) > 2:
        views[_opening_query(sweeps)] = side_by_side(sweeps)
    return views


def _views_of(sweep: SweepViews) -> Iterator[tuple[Address, str]]:
    """The views on a sweep's page, those of a few runs, and as many of the forms' choices as there is room for."""
    yield {}, sweep.view({})
    if not sweep.outcome.groups:
        return
    on_the_page: list[Address] = [{"ranking": ""}, *({"chart": name} for name in sweep.charts.names)]
    for address in on_the_page:
        yield address, _view_or_notice(sweep, address)
    yield from _featured_views(sweep)
    size = 0
    for address in sweep.choices():
        view = _view_or_notice(sweep, address)
        yield address, view
        size += len(view)
        if size > CHOICE_BYTES:
            break


def _view_or_notice(sweep: SweepViews, address: Address) -> str:
    try:
        return sweep.view(address)
    except InputError as error:
        return notice(str(error))


def _featured_views(sweep: SweepViews) -> Iterator[tuple[Address, str]]:
    """The views of a few groups' leading settings, and of their first, median and last runs."""
    winners = [best.group for best in sweep.outcome.winners]
    for group in spread_over(winners or sweep.outcome.groups, FEATURED_GROUPS):
        setting = int(group.leader["setting"])
        yield {"setting": str(setting)}, sweep.runs.setting_view(setting)
        _, runs = sweep.runs.ranked_runs(setting)
        for row in set(featured_runs(group, runs).values()):
            is_short = runs["epochs"][row] * _work_of_an_epoch(group.data_info) <= REPLAY_WORK
            yield {"row": str(row)}, sweep.runs.run_view(row, replays=is_short, early_steps=EARLY_STEPS)


def _work_of_an_epoch(data_info: DataInfo) -> int:
    """The multiply-adds that one run needs, roughly."""
    weights = data_info.task.heads * (data_info.features + 1)
    return weights * (data_info.samples + data_info.test_samples)
