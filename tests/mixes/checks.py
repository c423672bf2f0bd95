"""What must hold for a mix that is accepted."""

import contextlib
import functools
import io
import itertools
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from stand_in.interpreting import patch_language_once

import perceptron_lab
from mixes.drawing import as_keywords, refusal_of, values_of
from mixes.expected import Expectation
from perceptron_lab import InputError, PerceptronBatch
from perceptron_lab.backends.eager import EagerBackend
from perceptron_lab.cli.main import run
from perceptron_lab.configuration import key_named
from perceptron_lab.datasets.real import RealData
from perceptron_lab.learning.stopping import STATUS_NAMES
from perceptron_lab.sweeps.parts import Parts
from perceptron_lab.sweeps.trainer import Trainer

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this on import
triton_host = pytest.importorskip("perceptron_lab.backends.cuda.backend")


def command(*words):
    """Run a command, which must succeed, and return what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        status = run([*map(str, words)])
    assert status == 0, printed.getvalue()
    return printed.getvalue()


def cells_of(column):
    """Return a column's cells, with None for each that is missing."""
    return [None if is_absent else column.cell(row) for row, is_absent in enumerate(column.absent())]


class Trial:
    """A small sweep around a mix, and one of its rows."""

    def __init__(self, mix, folder, seed):
        self.rng = random.Random(seed)
        self.mix = mix
        self.folder = Path(folder)
        self.keywords = as_keywords(mix, self.folder / "files")
        self.keywords |= {"lr": [mix.get("lr", 0.1), 0.03], "seed": [mix.get("seed", 0), 8, 9]}
        self.keywords |= self.another_number()
        self.whole = self.sweep("whole", self.keywords, views=self.rng.random() < 0.2)
        self.row = self.rng.randrange(len(self.whole.results))
        self.result = self.whole.results.iloc[self.row]
        self.batch = self.whole.outcome.rows.locate(self.row)
        self.trainer = Trainer(self.whole.outcome.plan, self.whole.outcome.sources)

    def another_number(self):
        """Return an axis with a second value for one of the numbers that models side by side may differ in."""
        per_model_keys = [key for key in self.mix if key not in ("lr", "seed") and key_named(key).is_per_model]
        for key in self.rng.sample(per_model_keys, min(1, len(per_model_keys))):
            value = self.rng.choice(values_of(key))
            if not refusal_of(self.mix | {key: value}, self.folder / "files"):
                return {key: [self.mix[key], value]}
        return {}

    def sweep(self, name, keywords, views=False):
        return perceptron_lab.sweep("experiment=null", keywords, folder=self.folder / name, views=views)

    def check_all(self):
        """Run every check. Return whether the row's course hangs on rounding, which excuses it from the reference."""
        hangs_on_rounding = self.check_back_ends()
        self.check_alone()
        self.check_resuming()
        self.check_trace()
        if self.result["status"] != "diverged":
            model = self.whole.model(self.row)
            self.check_model(model)
            self.check_saving(model)
            self.check_predict(model)
        return hangs_on_rounding

    @functools.cached_property
    def expectation(self):
        return Expectation(self.trainer, self.batch)

    @functools.cached_property
    def weights(self):
        """The row's weights as [head, weight], from training it again."""
        return self.trainer.start(self.batch).finish().results()["weights"][0]

    def check_back_ends(self):
        """Check every back end against the reference, and return whether rounding had to excuse any."""
        expected = self.expectation.row()
        if "weights" in expected and self.whole.outcome.plan.spec.value("save_weights"):
            features = self.batch.section.data_info.features
            np.testing.assert_array_equal(self.result["weights"], self.weights[:, :features].ravel())
        rows = {"the CPU's kernels": {**self.result, "weights": self.weights}}
        histories = {"the CPU's kernels": self.trainer.start(self.batch, watch_all=True).finish().history()}
        for name, backend in {"plain torch": EagerBackend("cpu"), "Triton": triton_host.TritonBackend(DEVICE)}.items():
            rows[name], histories[name] = self.trained_on(backend)
        for name, history in histories.items():
            rows[name]["steps"] = history["step"][-1]
        differences = {name: self.expectation.differences(expected, row) for name, row in rows.items()}
        if any(differences.values()):
            fragile = self.expectation.hangs_on_rounding(expected)
            unexcused = {name: set(columns) - fragile for name, columns in differences.items()}
            assert not any(unexcused.values()), f"These differ from the reference: {unexcused}\n{expected}\n{rows}"
            return True
        for name, history in histories.items():
            assert history["step"].tolist() == histories["plain torch"]["step"].tolist(), name
            assert history["total_updates"][-1] == expected["updates"], name
            last = {column: values[-1] for column, values in history.items() if column.endswith(("loss", "error"))}
            assert not self.expectation.differences(expected, last), name
        return False

    def trained_on(self, backend):
        """Return the row and its history, as this back end trains them."""
        with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
            patch_language_once(patch.setattr)
            trainer = Trainer(self.whole.outcome.plan, self.whole.outcome.sources)
            patch.setattr(trainer, "backend", lambda batch: backend)
            finished = trainer.start(self.batch, watch_all=True).finish()
            row = {name: values[0] for name, values in finished.results().items()}
            return row | {"status": STATUS_NAMES[row["status"]]}, finished.history()

    def check_alone(self):
        """Check that the row is the same in a sweep of its own."""
        swept = [key for key, values in self.keywords.items() if len(values) > 1]
        row_keywords = {key: [self.result[key].item()] for key in swept if key in self.result}
        alone = self.sweep("alone", self.keywords | row_keywords).results
        alone = alone.iloc[self.batch.fold]
        for name in alone["status":].index:
            np.testing.assert_array_equal(alone[name], self.result[name], err_msg=name)

    def check_resuming(self):
        """Check that a sweep resumes to the same tables, if stopped at a random checkpoint or after its last part."""
        checkpoints_allowed = min(self.rng.randrange(1, 6), 4)
        checkpoints = itertools.count(1)
        write = Parts.write_checkpoint

        def write_and_stop(parts, batch, snapshot):
            write(parts, batch, snapshot)
            if next(checkpoints) > checkpoints_allowed:
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr("perceptron_lab.sweeps.runner.CHECKPOINT_SECONDS", -1)
            patch.setattr("perceptron_lab.engine.run.CHUNK_SECONDS", 0)
            patch.setattr(Parts, "write_checkpoint", write_and_stop)
            patch.setattr("perceptron_lab.api.completion.write_summary", interrupt)
            self.sweep("resumed", self.keywords)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("perceptron_lab.report.views.write_views", lambda *arguments: {})
            resumed = perceptron_lab.resume(self.folder / "resumed")
        for table in ("results", "history"):
            pd.testing.assert_frame_equal(getattr(resumed, table), getattr(self.whole, table), check_exact=True)

    def check_trace(self):
        """Check that the `trace` command ends where the row did."""
        folder = self.folder / "trace"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("perceptron_lab.report.steps.MOST_FRAMES", 1)
            printed = command("trace", self.whole.path, "--row", self.row, f"hydra.run.dir={folder}")
        assert "ended elsewhere" not in printed
        assert f"{self.result['status']} after {self.result['epochs']:,} epochs" in printed
        steps = pd.read_csv(folder / "trace.csv", engine="pyarrow")
        if self.expectation.config["keep"] == "last" and self.result["status"] != "diverged":
            ends = steps.groupby("class", sort=False).tail(1) if "class" in steps else steps.tail(1)
            np.testing.assert_array_equal(ends.filter(regex=r"^(w\d+|b)$"), self.weights)

    @functools.cached_property
    def raw_rows(self):
        """The row's training samples as a user has them, before any encoding."""
        plain = getattr(self.expectation.dataset, "plain", self.expectation.dataset)
        streams = self.expectation.streams
        if not isinstance(plain, RealData):
            return plain.draw(streams).train.x[0]
        table, _ = plain.examples.origins["train"]
        rows = plain.rows(streams.seeds, self.batch.fold)["train"][0]
        schema = plain.examples.schema
        cells = {index: cells_of(table.column(index).take(rows)) for index in schema.features}
        names = [schema.name(index) for index in cells] if schema.names else range(len(cells))
        return pd.DataFrame(cells).set_axis(names, axis=1)

    def check_model(self, model):
        """Check that the model takes raw rows, and gives the scores that training had."""
        x = self.expectation.data(self.expectation.sets["train"], 0).x
        bias_columns = self.weights.shape[1] - x.shape[1]
        x = np.pad(x, [(0, 0), (0, bias_columns)], constant_values=1)
        scores = model(self.raw_rows)[0].reshape(len(x), -1)
        largest_score = (abs(x) @ abs(self.weights.T)).max()
        rounding = 1e-4 if self.expectation.config["dtype"] == "float32" else 1e-6
        np.testing.assert_allclose(scores, x @ self.weights.T, rtol=0, atol=rounding * largest_score)

    def check_saving(self, model):
        """Check that a saved and loaded model predicts, and goes on training, as the model does."""
        model.save(self.folder / "model.pt")
        loaded = PerceptronBatch.load(self.folder / "model.pt")
        assert loaded.learner == model.learner
        assert torch.equal(loaded(self.raw_rows), model(self.raw_rows))
        labels = model.predict(self.raw_rows)[0]
        assert loaded.predict(self.raw_rows)[0].tolist() == labels.tolist()
        if not (model.learner.validates or model.learner.class_weight):  # which partial_fit refuses
            further = self.whole.model(self.row).partial_fit(self.raw_rows, labels)
            np.testing.assert_array_equal(loaded.partial_fit(self.raw_rows, labels).weight, further.weight)

    def check_predict(self, model):
        """Check that the `predict` command gives the model's scores."""
        rows = pd.DataFrame(self.raw_rows)
        new_file = self.folder / "new.parquet"
        rows.to_parquet(new_file)
        output = self.folder / "row.csv"
        command("predict", self.whole.path, new_file, "--row", self.row, "--output", output)
        written = pd.read_csv(output, engine="pyarrow").filter(like="score" if model.labels else "prediction")
        np.testing.assert_allclose(written, model(self.raw_rows)[0].reshape(len(rows), -1), rtol=1e-6, atol=1e-9)
        self.check_predict_with_best(new_file, len(rows))

    def check_predict_with_best(self, new_file, row_count):
        """Check that, without a row, the `predict` command labels every sample with the best setting."""
        fixed_keys = {"tol": self.result["tol"]} if "tol" in self.result else {}
        try:
            best = self.whole.best(fixed_keys).refit()
        except InputError as error:
            assert "most runs diverged" in str(error)  # noqa: PT017
            return
        if best.status[0] != "diverged":
            overrides = [f"{key}={value}" for key, value in fixed_keys.items()]
            output = self.folder / "best.csv"
            command("predict", self.whole.path, new_file, *overrides, "--output", output)
            assert len(pd.read_csv(output)) == row_count


def interrupt(*arguments):
    raise KeyboardInterrupt
