"""What the tasks that apply a model file say about sequences and their subjects."""

import logging

import pandas as pd

from gesturezoo.classifier.estimator import Classifier
from gesturezoo.data.recordings import UNNAMED, Recordings, listed

log = logging.getLogger(__name__)


def identifiers(recordings: Recordings) -> pd.DataFrame:
    columns = {"subject": recordings.subjects, "session": recordings.sessions, "sequence": recordings.names}
    return pd.DataFrame({"id": recordings.ids(), **columns})


def introduce(recordings: Recordings, classifier: Classifier, unnamed: str = "taken as a new person") -> None:
    """Say who the model takes each subject to be."""
    if not classifier.adapts_:
        return
    kind = dict.fromkeys(map(str, classifier.subjects_), "Personalized earlier")
    kind |= dict.fromkeys(map(str, classifier.trained_subjects_), "In the model's training set")
    kind[UNNAMED] = f"Without a name (data.subject gives one), so {unnamed}"
    kinds: dict[str, list[str]] = {}
    for name in dict.fromkeys(recordings.subjects):
        kinds.setdefault(kind.get(name, "New to the model"), []).append(name)
    for words, names in kinds.items():
        log.info("%s: %s", words, listed(names))
