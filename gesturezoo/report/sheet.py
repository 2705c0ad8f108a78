"""The sheet of doubtful labels, which `labels=` takes back. Only what a person types into `label` changes anything."""

import hashlib
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from gesturezoo.data.readers.tables.grid import pairs
from gesturezoo.data.recordings import Recordings
from gesturezoo.errors import UsageError
from gesturezoo.evaluation.suspects import LIKELY, Suspects

WEAK = 0.2  # a model that misreads more than this is the likelier cause of a doubt


@dataclass(frozen=True)
class SuspectSheet:
    """The contents of suspects.csv, and the sentence that sums it up."""

    suspects: Suspects
    recordings: Recordings
    answers: set[str]  # the ids whose labels came from a sheet
    name: str  # of the new sheet

    def table(self) -> pd.DataFrame:
        """The suspects, then the other `answers`. Those stay filled in, so that the latest sheet holds every round."""
        found, answered = self.suspects, pd.Index(self.recordings.ids()).isin(self.answers)
        rows = np.r_[found.rows, np.setdiff1d(np.flatnonzero(answered), found.rows)]
        listed, blank = self.recordings.take(rows), [""] * (len(rows) - len(found.rows))
        return pd.DataFrame(
            {
                "id": listed.ids(),
                "file": listed.files,
                "sequence": listed.names,
                "subject": listed.subjects,
                "session": listed.sessions,
                "labelled_as": listed.labels,
                "looks_like": [*found.looks_like, *blank],
                "belief": [*(f"{belief:.2g}" for belief in found.belief), *blank],
                "label": np.where(answered[rows], listed.labels, ""),
            }
        )

    def sentence(self) -> str:
        likely = set(self.recordings.ids()[self.suspects.rows[self.suspects.belief < LIKELY]])
        unjudged = f" {self.suspects.unjudged} could not be checked." * bool(self.suspects.unjudged)
        if self.suspects.misread > WEAK:
            return (
                f"The model that checked the labels disagrees with {self.suspects.misread:.0%} of them, too many to "
                f"tell wrong labels from its own mistakes. {self.name} has the most doubtful first.{unjudged}"
            )
        if not likely:
            return f"No label stands out as wrong.{unjudged}"
        some = "One label looks" if len(likely) == 1 else f"{len(likely)} labels look"
        own = f" ({len(likely & self.answers)} from your sheet)" * bool(likely & self.answers)
        advice = f"Check the top of {self.name}, fill in label where you agree, and pass it as labels="
        return f"{some} wrong{own}, though the model's own mistakes look the same. {advice}.{unjudged}"


def answered(path: Path, encoding: str | None = None) -> set[str]:
    """The ids that a sheet gives a label."""
    return {key.lower() for _, key, label in pairs(path, encoding, "id", "label") if label}


def seal(path: Path) -> Path:
    """The hidden file that holds a sheet's digest as it was written."""
    return path.with_name(f".{path.name}.sha256")


def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).hexdigest().encode()


def _is_free(path: Path, answers: set[str]) -> bool:
    """Whether a sheet with these `answers` may go here: nobody has edited what is there, and it holds no others."""
    if not path.exists():
        return True
    return seal(path).is_file() and seal(path).read_bytes() == digest(path) and answered(path) <= answers


def require_free(path: Path, answers: set[str]) -> None:
    if not _is_free(path, answers):
        raise UsageError(f"{path} was edited during this run, and is kept; run again")


def free_name(folder: Path, answers: set[str], given: Path | None) -> str:
    """The first of suspects.csv, suspects-2.csv, ... that is free, and is not the sheet that the run was `given`."""
    paths = (folder / f"suspects{f'-{number}' * (number > 1)}.csv" for number in count(1))
    return next(x.name for x in paths if _is_free(x, answers) and not (given and x.exists() and x.samefile(given)))
