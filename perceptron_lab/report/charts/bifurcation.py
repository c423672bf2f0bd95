"""Where the weights end up at each rate: at rest, on a cycle, or in chaos."""

from perceptron_lab.analysis.groups import Group
from perceptron_lab.analysis.outcome import Outcome
from perceptron_lab.engine.measures import MEASURES
from perceptron_lab.report import notes
from perceptron_lab.report.charts import vega
from perceptron_lab.report.charts.arranging import groups_left_out, pictured_groups
from perceptron_lab.report.charts.measures import has_stop_test, measure_axis
from perceptron_lab.report.charts.vega import Chart, Json

NORM = "weight_norm"
FEWEST_EPOCHS = 200
FEWEST_RATES = 20
MOST_RATES = 400
MOST_PANELS = 3
LAST_POINTS = 32
SETTLING_SHARE = 0.8  # of the epochs; no earlier point is drawn
DECIMALS = 4  # points that agree in so many are one


def may_cycle(outcome: Outcome) -> bool:
    """Whether every epoch is the same map, and it is applied long enough at enough rates to show its cycles."""
    configs = [group.subgrid.config for group in outcome.groups]
    repeats = all(config.order == "fixed" and not config.dataset.fresh for config in configs)
    is_long = not has_stop_test(*outcome.groups) and all(group.cap >= FEWEST_EPOCHS for group in outcome.groups)
    has_norms = MEASURES[NORM] in outcome.mean_measures
    return repeats and is_long and outcome.rate_count >= FEWEST_RATES and has_norms


def bifurcation(outcome: Outcome) -> Chart:
    """The last weight norms of the first seed, against the rate."""
    groups = pictured_groups(outcome)[:MOST_PANELS]
    panels = [_panel(outcome, group) for group in groups]
    note = f"The first seed's last {LAST_POINTS} recorded points at each rate: one for rest, and more for a cycle."
    return Chart("Where the weights end up", panels, notes.joined(note, groups_left_out(outcome, groups)))


def _panel(outcome: Outcome, group: Group) -> Json:
    settings = group.some_rates(MOST_RATES)
    history = outcome.history_rows(settings["setting"], group.subgrid.seeds[:1])
    last_points = history.groupby("setting").tail(LAST_POINTS)
    settled = last_points[last_points["epoch"] > SETTLING_SHARE * group.cap]
    visited = settled[["lr", NORM]].round({NORM: DECIMALS}).drop_duplicates()

    rows = vega.points(visited["lr"], visited[NORM])
    dots = vega.layer(rows, "circle", {"size": 3, "opacity": 0.8, "color": vega.BLUE})
    rates = settings["lr"]
    x_axis = vega.axis("x", "learning rate", rates, log=rates.max() > vega.WIDE_RATIO * rates.min())
    y_axis = measure_axis(MEASURES[NORM], visited[NORM])
    return vega.panel(group.label, [dots], x_axis, y_axis)
