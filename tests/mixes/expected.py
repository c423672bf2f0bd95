"""What a sweep's row should be, by the plain reference. The package gives only the data and the start."""

import numpy as np
import reference

from perceptron_lab.backends import open_backend
from perceptron_lab.datasets.record import Streams

STATUSES_WORST_FIRST = ("diverged", "max_epochs", "converged")
BLURRED_RUNS = 12
ROUNDING = {"float64": 1e-15, "float32": 1e-7}
TOLERANCE = {"float64": 1e-7, "float32": 2e-3}


class Expectation:
    """What the reference gives for a batch of one row."""

    def __init__(self, trainer, batch):
        section = batch.section
        subgrid = section.subgrid
        seed_places, settings = batch.places()
        columns = subgrid.numbers(settings + section.settings.start)
        numbers = {key: values[0] for key, values in columns.items()}
        seeds = subgrid.seeds_at(seed_places)
        self.config = {**subgrid.config.by_key, **numbers, "seed": int(seeds[0])}
        self.classes = len(section.data_info.classes)
        self.heads = section.data_info.task.heads
        self.dataset = trainer.sources.dataset(subgrid, section.data_info)
        self.streams = Streams(open_backend("cpu", 1), seeds)
        self.sets = self.dataset.draw(self.streams, batch.fold).named()
        run = trainer.start(batch)
        self.starts = run.current_weights().astype(float)

    def group(self, name):
        """Return the keys of a group, without the group's name before them."""
        return {key.partition(".")[2]: value for key, value in self.config.items() if key.startswith(f"{name}.")}

    def stop(self):
        """Return the name of the stop test, with `auto` worked out."""
        config = self.config
        if config["stop"] != "auto":
            return config["stop"]
        penalty = config["penalty.name"]
        has_least_loss = penalty == "none" or (penalty == "l2" and config["rule.loss"] == "squared")
        if has_least_loss and not config.get("dataset.fresh"):
            return config["rule.stop"]
        return "never"

    def perceptron(self, **rounding):
        """Return the reference perceptron that has the row's settings."""
        stop = self.stop()
        shared_keys = reference.Perceptron.__annotations__.keys() & self.config.keys()
        settings = {key: self.config[key] for key in shared_keys}
        settings |= {group: self.group(group) for group in ("schedule", "optimizer", "penalty")}
        settings |= {key: value for key, value in self.group("rule").items() if key != "name"}
        settings["stop"] = stop
        if settings["hold"] == "auto":
            settings["hold"] = 5 if stop == "loss_gap" else 1
        return reference.Perceptron(**settings, regression=not self.classes, **rounding)

    def data(self, samples, head, is_weighted=True):
        """Return the samples as the reference takes them for one head, rounded to the row's dtype."""
        x = samples.x.to_dense()[0] if samples.is_sparse else samples.x[0]
        y = samples.y[0]
        weights = np.ones(len(y)) if samples.weight is None or not is_weighted else samples.weight[0]
        if self.config["class_weight"] and is_weighted:
            class_totals = np.array([weights[y == label].sum() for label in y])
            weights = weights * weights.sum() / len(set(y)) / class_totals
        targets = np.where(y == head, 1.0, -1.0) if self.heads > 1 else y
        rounded = [array.astype(self.config["dtype"]).astype(float) for array in (x, targets, weights)]
        return reference.Data(*rounded)

    def row(self, **rounding):
        """Return the expected row, under the names of the results' columns."""
        perceptron = self.perceptron(**rounding)
        heads = [self.train_head(perceptron, head) for head in range(self.heads)]
        statuses = {head["status"] for head in heads}
        row = {"status": min(statuses, key=STATUSES_WORST_FIRST.index)}
        row["epochs"] = max(head["epochs"] for head in heads)
        row["steps"] = max(head["steps"] for head in heads)
        row["updates"] = sum(head["updates"] for head in heads)
        if row["status"] == "diverged":
            return row
        row["weights"] = np.array([head["weights"] for head in heads])
        for name, samples in self.sets.items():
            scaled_weights = [perceptron.blur(head["scaled_weights"]) for head in heads]
            row |= self.measures(perceptron, name, samples, scaled_weights)
        return row

    def train_head(self, perceptron, head):
        def later_epochs(epoch):
            return self.data(self.dataset.epochs(self.streams, epoch, epoch + 1), head)

        validation = self.data(self.sets["validation"], head) if "validation" in self.sets else None
        fresh = later_epochs if self.config.get("dataset.fresh") else None
        return perceptron.train(self.starts[head], self.data(self.sets["train"], head), validation, fresh)

    def measures(self, perceptron, name, samples, scaled_weights):
        """Return the loss and the error on one set of samples, given each head's scaled weights."""
        data = [self.data(samples, head, is_weighted=name == "train") for head in range(self.heads)]
        losses = [perceptron.mean(perceptron.loss, *pair) for pair in zip(scaled_weights, data, strict=True)]
        measures = {f"{name}_loss": np.mean(losses)}
        if self.heads > 1:
            scores = [perceptron.scores(*pair) for pair in zip(scaled_weights, data, strict=True)]
            measures[f"{name}_error"] = np.mean(np.argmax(scores, axis=0) != samples.y[0])
        elif self.classes:
            measures[f"{name}_error"] = perceptron.mean("zero_one", scaled_weights[0], data[0], weighted=False)
        return measures

    def differences(self, expected, actual):
        """Return the names of the columns in which two rows differ by more than rounding."""
        tolerance = TOLERANCE[self.config["dtype"]]
        different = []
        for name in expected.keys() & actual.keys():
            if name in ("status", "epochs", "steps", "updates"):
                is_close = expected[name] == actual[name]
            else:
                scale = np.abs(expected[name]).max() + 0.01
                is_close = np.allclose(actual[name], expected[name], rtol=0, atol=tolerance * scale, equal_nan=True)
            if not is_close:
                different.append(name)
        return different

    def hangs_on_rounding(self, expected):
        """Return the columns in which the reference itself changes, when the last digits of its numbers blur."""
        rng = np.random.default_rng(0)
        rounding = 4 * ROUNDING[self.config["dtype"]]

        def blur(values):
            return values + rounding * np.abs(values).max() * rng.normal(size=np.shape(values))

        changed = set()
        for run in range(BLURRED_RUNS):
            negligible = 4 * rounding if run % 2 else 0.0
            blurred_row = self.row(blur=blur, negligible=negligible)
            changed.update(self.differences(expected, blurred_row))
        took_another_course = changed & {"weights", "status", "epochs"}
        return set(expected) if took_another_course else changed
