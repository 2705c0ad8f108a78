"""Where the model is wrong, and where the labels may be."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from gesturezoo.data.recordings import Recordings, natural
from gesturezoo.evaluation.scores import Evaluation, Predictions
from gesturezoo.report.page import Section, Sketch
from gesturezoo.report.sheet import SuspectSheet
from gesturezoo.report.sketches import sketches, typical

PAIRS, MISTAKES, OF_A_PAIR = 8, 5, 2
LISTED, PLOTTED = 30, 5  # suspects


def tests(evaluation: Evaluation, recordings: Recordings) -> pd.DataFrame:
    """A line for each of the headline's predictions, with its `row` in the recordings."""
    rows = pd.Index(recordings.ids()).get_indexer(np.concatenate([trial.ids for trial in evaluation.headline]))
    together = Predictions.joined([trial.predictions for trial in evaluation.headline])
    wrong = together.truth != together.predicted
    return pd.DataFrame(together._asdict() | {"row": rows, "subject": recordings.subjects[rows], "wrong": wrong})


def by_class(tested: pd.DataFrame) -> pd.DataFrame:
    """Recall, precision and F1 of each class, the weakest first."""
    classes = sorted(set(tested["truth"]), key=natural)
    precision, recall, f1, count = precision_recall_fscore_support(
        tested["truth"], tested["predicted"], labels=classes, average=None, zero_division=np.nan
    )
    rivals = tested[tested["wrong"]].groupby("truth")["predicted"].agg(lambda labels: labels.mode()[0])
    scores = {"class": classes, "tested": count.astype(int), "recall": recall, "precision": precision, "f1": f1}
    table = pd.DataFrame(scores | {"most often taken for": [rivals.get(label, "") for label in classes]})
    return table.sort_values("f1", kind="stable")


def confused(tested: pd.DataFrame) -> pd.DataFrame:
    """Each true class and what it was taken for, the commonest first."""
    groups = tested[tested["wrong"]].groupby(["truth", "predicted"], as_index=False)["subject"]
    pairs = groups.agg(times="size", people="nunique").sort_values("times", ascending=False, kind="stable")
    pairs["share of the class"] = pairs["times"] / pairs["truth"].map(tested["truth"].value_counts())
    return pairs.rename(columns={"truth": "class", "predicted": "taken for"})


def _beside_typical(recordings: Recordings, row: int, title: str, other: str, sound: list[np.ndarray]) -> list[Sketch]:
    """A recording, then one of its class and one of the `other`, from the first of the masks `sound` that has any.

    Within a mask, the same person's come first.
    """
    rows, titles, own = [row], [title], recordings.subjects == recordings.subjects[row]
    for label in (recordings.labels[row], other):
        members = (recordings.labels == label) & (np.arange(len(recordings)) != row)
        choices = (members & mask & whose for mask in sound for whose in (own, True))
        if (chosen := next((choice for choice in choices if choice.any()), None)) is not None:
            rows.append(typical(recordings, np.flatnonzero(chosen)))
            titles.append(f"A typical {label}")
    return sketches(recordings, rows, titles)


def mistakes(tested: pd.DataFrame, recordings: Recordings) -> Iterator[Section]:
    lead = "The weakest first. Recall is the share of a class that is found, precision the share of answers that hold."
    yield Section("Classes", lead, tables=[by_class(tested)])
    if not len(wrong := tested[tested["wrong"]]):
        return
    lead = "Where many people share a confusion, change one of the gestures. Where one has it, ask them for labels."
    yield Section("Most confused", lead, tables=[confused(tested).head(PAIRS)])
    worst = wrong.sort_values("given", kind="stable").drop_duplicates("row")
    worst = worst.groupby(["truth", "predicted"]).head(OF_A_PAIR).head(MISTAKES)
    never_wrong = ~np.isin(np.arange(len(recordings)), wrong["row"])
    sound = [never_wrong & np.isin(np.arange(len(recordings)), tested["row"]), never_wrong]
    galleries = [
        _beside_typical(recordings, row, f"{truth}, taken for {predicted} ({sure:.0%} sure)", predicted, sound)
        for row, truth, predicted, sure in worst[["row", "truth", "predicted", "confidence"]].itertuples(index=False)
    ]
    lead = (
        f"Those that gave their label the least probability, at most {OF_A_PAIR} of a kind, each beside typical "
        "recordings of both classes: the same person's, where they have one that was recognised."
    )
    yield Section("Worst mistakes", lead, galleries=galleries)


def doubtful(doubts: SuspectSheet) -> Section:
    suspects, recordings = doubts.suspects, doubts.recordings
    lead = "Every label was checked by a model that had not seen the recording"
    lead += " or its subject. " if len(set(recordings.subjects)) > 1 else ". "
    if suspects.unjudged:
        lead += f"That left no example of the class for {suspects.unjudged}, and those are not judged. "
    if not len(suspects.rows):
        return Section("Doubtful labels", lead + "None looks more like another class.")
    lead += (
        f"{doubts.name} lists the {len(suspects.rows)} that look more like another class, most doubtful first; most "
        "of the later ones are the model's own mistakes. Look at each, type the right class into the column label, "
        "and pass the sheet as labels=. Rows that you leave empty change nothing."
    )
    table = doubts.table().drop(columns=["id", "session", "label"]).head(min(LISTED, len(suspects.rows)))
    sound = [~np.isin(np.arange(len(recordings)), suspects.rows)]
    kinds = table.drop_duplicates(["subject", "labelled_as", "looks_like"]).head(PLOTTED)
    galleries = [
        _beside_typical(recordings, suspects.rows[place], f"Labelled {label}, looks like {other}", other, sound)
        for place, label, other in kinds[["labelled_as", "looks_like"]].itertuples()
    ]
    return Section("Doubtful labels", lead, tables=[table], galleries=galleries)
