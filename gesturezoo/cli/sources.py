"""The classifier, the checkpoint and the recordings that a job's settings name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

from gesturezoo.cli.config import Config
from gesturezoo.data.files import located
from gesturezoo.errors import UsageError
from gesturezoo.runs import options

if TYPE_CHECKING:  # the imports below are late, so that a task which needs no torch does not wait for it
    from gesturezoo.classifier.estimator import Classifier
    from gesturezoo.classifier.read_only import ReadOnlyClassifier
    from gesturezoo.data.recordings import Recordings
    from gesturezoo.validation.expected import Expected

log = logging.getLogger(__name__)

Kind = TypeVar("Kind", bound="ReadOnlyClassifier")


@dataclass(frozen=True)
class Sources:
    config: Config
    record: dict[str, Any]

    def classifier(self) -> "Classifier":
        """The configured classifier, unfitted but known to be workable."""
        from gesturezoo.classifier.estimator import Classifier

        self.limit_threads()
        keys = (*options.GROUPS, "seed", "device", "averaging", "classes", "class_rates")
        classifier = Classifier(**{key: self.config[key] for key in keys})
        classifier.assemble()
        return classifier

    def checkpoint_path(self) -> Path:
        if (path := located(self.config["checkpoint"], "checkpoint")).is_dir():
            raise UsageError(f"{path} is a folder; checkpoint names a file, such as {path / 'model.h5'}")
        return path

    def own(self) -> dict[str, Any]:
        """The groups that the user names again for a checkpoint, which holds no code."""
        config = self.config
        return {x: config[x] for x in options.GROUPS if x in config.overridden or not config.option(x).is_packaged}

    def checkpoint(self) -> "Classifier":
        from gesturezoo.classifier.estimator import Classifier

        return self.checkpoint_as(Classifier)

    def checkpoint_as(self, kind: type[Kind]) -> Kind:
        self.limit_threads()
        classifier = kind.read(self.checkpoint_path(), self.config["device"], self.own())
        for key in self.config.overridden_groups & {"seed", "averaging", "class_rates"}:
            setattr(classifier, key, self.config[key])
        return classifier

    def limit_threads(self) -> None:
        """For the libraries that have been imported since the job began."""
        import torch

        threadpool_limits(self.config["threads"])
        torch.set_num_threads(self.config["threads"])

    def recordings(
        self, expected: "Expected | None" = None, classes: Sequence[Any] = (), resampled: bool = True
    ) -> "Recordings":
        """Read the data and any `labels`, with the channels, rate and `classes` of a model, and say what was read."""
        from gesturezoo.data.sheets import apply_labels

        data, rate = self.config.option("data"), expected.rate if expected and resampled else None
        if expected is not None and "data" not in self.config.overridden and data.name == "shoulder":
            raise UsageError(f"task={self.config['task']['name']} needs recordings: add data=file data.path=PATH")
        if data.target == options.packaged("data", "file").target:
            has_points = (expected or self.config.option("sensor").build()).has_points
            data = replace(data, settings=data.settings | {"needs": (expected and expected.channels, rate, has_points)})
        recordings = data.build()
        if expected is not None:
            recordings = recordings.with_channels(expected.channels or recordings.channels).at_rate(rate)
        if self.config["labels"] is not None:
            recordings = apply_labels(recordings, self.config["labels"], classes, self.config["data"].get("encoding"))
        log.info("%s", recordings.summary())
        self.record["data_sha256"] = recordings.digest()
        return recordings

    def sequences(
        self, classifier: "ReadOnlyClassifier | None" = None, more_classes: Sequence[Any] = ()
    ) -> "Recordings":
        """Recordings that are already cut, as a fitted `classifier` needs them."""
        if classifier is None:
            return require_cut(self.recordings())
        return require_cut(self.recordings(classifier.expects_, [*classifier.classes_, *more_classes]))

    def labelled(self) -> "Recordings":
        """The sequences that have labels."""
        return labelled(self.sequences())


def require_cut(recordings: "Recordings") -> "Recordings":
    if recordings.events is not None and any(recordings.events) and not recordings.labels.any():
        raise UsageError(
            "the label changes within a recording. Cut it into windows with data.window, name the sequences' column "
            "with data.columns.sequence, or find its gestures with protocol=spotting"
        )
    return recordings


def labelled(recordings: "Recordings") -> "Recordings":
    chosen = recordings.take(recordings.labels != "")
    if not len(chosen):
        raise UsageError("no sequence has a label: fill in the label column, or pass labels=suggestions.csv")
    if len(chosen) < len(recordings):
        log.info("Using the %d sequences that have a label", len(chosen))
    return chosen
