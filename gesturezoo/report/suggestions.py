"""The page of task=suggest. It leaves out the model's guess, which would sway the person who labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gesturezoo.data.recordings import Recordings
from gesturezoo.report.page import Section, write_page
from gesturezoo.report.sketches import sketches


def write_suggestions(path: Path, chosen: Recordings, classes: Sequence[str]) -> None:
    """`chosen` is in the order of the sheet, whose first row is its header."""
    lead = "Type one of these for each recording into the column label of suggestions.csv, and pass that as labels=."
    sections = [Section("Labels", lead, text="\n".join(classes))]
    for subject in dict.fromkeys(chosen.subjects):
        rows = np.flatnonzero(chosen.subjects == subject).tolist()
        gallery = sketches(chosen, rows, [f"Row {row + 2}: {chosen.ids()[row]}" for row in rows])
        lead = "The most useful first. A channel has the same scale in every plot."
        sections.append(Section(f"Subject {subject}", lead, galleries=[gallery]))
    write_page(path, "Recordings to label", sections)
