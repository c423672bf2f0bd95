"""Values in the format of TensorBoard's event files."""

import io
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.text.metadata import create_summary_metadata as text_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from perceptron_lab.analysis.groups import spread_over
from perceptron_lab.writing import write_whole, written_whole

MOST_POINTS = 1000  # TensorBoard samples a longer series, and may drop any point of it
LARGEST_SCALAR = 1e38  # it holds scalars as float32
HISTOGRAM_BINS = 20
FILE_PREFIX = "events.out.tfevents."

type ValuesByStep = dict[int, list[Summary.Value]]


class Logs:
    """Values by run and step, gathered in any order and then written."""

    def __init__(self) -> None:
        self._runs: dict[str, ValuesByStep] = defaultdict(lambda: defaultdict(list))

    def _add(self, run: str, tag: str, step: int = 0, **value: object) -> None:
        self._runs[run][int(step)].append(Summary.Value(tag=tag, **value))

    def add_series(self, run: str, tag: str, steps: object, values: object) -> None:
        """Add scalars. What is not finite is left out: a capped median must not be drawn as a number of epochs."""
        points = zip(np.asarray(steps), np.asarray(values, float), strict=True)
        finite = [(step, value) for step, value in points if abs(value) < LARGEST_SCALAR]
        for step, value in spread_over(finite, MOST_POINTS):
            self._add(run, tag, step, simple_value=value)

    def add_text(self, run: str, tag: str, lines: Sequence[str] | Sequence[Sequence[str]]) -> None:
        """Add a list of lines, or a table."""
        escaped = np.vectorize(_escape_markdown, otypes=[object])(lines)
        self._add(run, tag, metadata=text_metadata(tag, None), tensor=make_tensor_proto(escaped))

    def add_image(self, run: str, tag: str, png: bytes) -> None:
        width, height = Image.open(io.BytesIO(png)).size
        self._add(run, tag, image=Summary.Image(width=width, height=height, encoded_image_string=png))

    def add_histogram(self, run: str, tag: str, values: np.ndarray, counts: np.ndarray) -> None:
        """Add the histogram of whole numbers, each of which occurred as often as `counts` says."""
        span = (values.min() - 0.5, values.max() + 0.5)
        heights, edges = np.histogram(values, HISTOGRAM_BINS, span, weights=counts)
        histogram = HistogramProto(
            min=edges[0],
            max=edges[-1],
            bucket_limit=edges[1:],
            bucket=heights,
            num=counts.sum(),
            sum=values @ counts,
            sum_squares=values**2.0 @ counts,
        )
        self._add(run, tag, histo=histogram)

    def add_session(self, run: str, name: str, hparams: Mapping[str, object], metrics: Mapping[str, float]) -> None:
        """Add a row to the HParams table. With no experiment record, TensorBoard merges all sweeps' columns."""
        start = plugin_data_pb2.SessionStartInfo(group_name=name)
        for key, value in hparams.items():
            setattr(start.hparams[key], _hparam_field(value), value)
        end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
        self._add_hparams_record(run, metadata.SESSION_START_INFO_TAG, session_start_info=start)
        self._add_hparams_record(run, metadata.SESSION_END_INFO_TAG, session_end_info=end)
        for tag, number in metrics.items():
            self.add_series(run, tag, [0], [number])

    def _add_hparams_record(self, run: str, tag: str, **fields: object) -> None:
        record = plugin_data_pb2.HParamsPluginData(**fields)
        self._add(run, tag, metadata=metadata.create_summary_metadata(record), tensor=metadata.NULL_TENSOR)

    def write(self, folder: Path) -> None:
        """Replace the folder's event files. The new ones have new names, so that a running TensorBoard reads them."""
        stale_files = list(folder.rglob(f"{FILE_PREFIX}*"))
        now = time.time()
        for run, values_by_step in self._runs.items():
            _write_run(folder / run, values_by_step, now)
        run_folders = {folder / run for run in self._runs}
        for path in stale_files:
            if path.parent in run_folders and path.stat().st_size > 0:
                write_whole(path, b"")  # TensorBoard's Python loader never gets past a file that is deleted under it
            else:
                path.unlink()
                with suppress(OSError):  # unless the run is still there
                    path.parent.rmdir()


def _write_run(folder: Path, values_by_step: ValuesByStep, now: float) -> None:
    restart = SessionLog(status=SessionLog.START)  # makes TensorBoard forget what the old files said
    events = [Event(wall_time=now, file_version="brain.Event:2"), Event(wall_time=now, step=0, session_log=restart)]
    for step, values in sorted(values_by_step.items()):  # TensorBoard drops a point whose step does not rise
        events.append(Event(wall_time=now, step=step, summary=Summary(value=values)))
    folder.mkdir(parents=True, exist_ok=True)
    with written_whole(folder / f"{FILE_PREFIX}{now:.6f}") as file:
        records = RecordWriter(file)
        for event in events:
            records.write(event.SerializeToString())


def _escape_markdown(text: str) -> str:
    """The text with every sign as its character's number, since TensorBoard reads Markdown."""
    return re.sub(r"[^\w ]|_", lambda sign: f"&#{ord(sign[0])};", text)


def _hparam_field(value: object) -> str:
    if isinstance(value, bool):
        return "bool_value"
    return "string_value" if isinstance(value, str) else "number_value"
