"""task=predict."""

import logging

from gesturezoo.cli.job import Job
from gesturezoo.cli.tasks.people import identifiers, introduce
from gesturezoo.data.sheets import write_sheet
from gesturezoo.inference.base import UNFAMILIAR

log = logging.getLogger(__name__)


def predict(job: Job) -> None:
    classifier, path = job.sources.checkpoint(), job.outputs.path("predictions.csv")
    recordings = job.sources.sequences(classifier)
    probs, uncertainty = classifier.predict_with_uncertainty(recordings)
    introduce(recordings, classifier, unnamed="averaged over the model's subjects")
    classes = classifier.classes_.astype(str)
    sheet = identifiers(recordings).assign(
        prediction=classes[probs.argmax(1)],
        **{f"p_{label}": column for label, column in zip(classes, probs.T, strict=True)},
        epistemic=uncertainty.epistemic,
        aleatoric=uncertainty.aleatoric,
    )
    if classifier.generative_:
        sheet["familiarity"] = classifier.familiarity(recordings)
        strange = (sheet["familiarity"] < UNFAMILIAR).mean()
        log.info(f"{strange:.0%} have a familiarity below {UNFAMILIAR}; of real gestures, about {UNFAMILIAR:.0%} do")
    write_sheet(path, sheet)
