"""The report of protocol=spotting."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gesturezoo.data.recordings import Recordings, natural
from gesturezoo.report.figures import panels, shortened
from gesturezoo.report.page import Section, styled, write_run_page
from gesturezoo.report.verdict import NOT_CONVERGED
from gesturezoo.spotting.operating import THRESHOLDS, OperatingPoint
from gesturezoo.spotting.protocol import SAME, SpottingEvaluation
from gesturezoo.spotting.rule import LATEST, Outcome, scores

COLOURS = {"true": "#b8bec6", "missed": "#e69f00", "found": "#0072b2", "false alarm": "#d53e4f"}
TIMELINES, EVENTS_SHOWN, CHANNELS_SHOWN = 8, 12, 3
_LANES = {"true": -0.9, "found": -1.75}


def verdict(evaluation: SpottingEvaluation) -> list[str]:
    """What the test showed in each setting, and what each fold's training had said to expect."""
    lines = [] if evaluation.metrics["converged"] else [NOT_CONVERGED]
    for row in evaluation.summary().itertuples():
        person = evaluation.trials[0].subject if row.setting == SAME else None
        shown = OperatingPoint.of(evaluation.outcomes(row.setting), evaluation.rate, person)
        lines.append(
            f"{row.setting.capitalize()}: event F1 {row.f1:.3f}; {row.found:.0%} of gestures found, typically "
            f"{row.delay:.2f} s after their end, with {row.false_alarms:.2g} false alarms a minute. {shown.evidence}"
        )
    expected = {trial.fold: trial.spotter.operating_point_ for trial in evaluation.trials}
    return lines + [f"Training for fold {fold} said: {point}" for fold, point in expected.items()]


@styled
def trade_off(evaluation: SpottingEvaluation) -> Figure:
    figure, (curves, delays) = panels(2, width=4.6, height=3)
    for setting in evaluation.settings:
        outcomes, rate = evaluation.outcomes(setting), evaluation.rate
        curve = pd.DataFrame(scores(evaluation.outcomes(setting, threshold=level), rate) for level in THRESHOLDS)
        [line] = curves.plot(curve["false_alarms"], curve["found"], label=setting)
        chosen = scores(outcomes, rate)
        curves.plot(chosen["false_alarms"], chosen["found"], "o", color=line.get_color(), clip_on=False)
        late = [(event.decided - mark[1]) / rate for one in outcomes for event, mark in one.hits]
        delays.hist(late, np.linspace(min([0, *late]), LATEST, 21).tolist(), histtype="step", color=line.get_color())
    curves.axvline(evaluation.expected_false_alarms, color="grey", linestyle=":", label="expected")
    curves.set(xlabel="false alarms a minute", ylabel="share of gestures found", ylim=(0, 1.02))
    curves.legend(loc="lower right")
    delays.set(xlabel="seconds from a gesture's end to its report", ylabel="gestures")
    return figure


def _timeline(axes: Axes, outcome: Outcome, rate: float) -> None:
    """The stretch of a dozen events that has the most mistakes."""
    recording, hit = outcome.recording, {mark for _, mark in outcome.hits}
    bars: list[tuple[str, Sequence[Any]]] = [("true" if mark in hit else "missed", mark) for mark in recording.events]
    bars += [("found", event) for event, _ in outcome.hits] + [("false alarm", event) for event in outcome.false]
    length = len(recording.frames)
    shown = min(length, length * EVENTS_SHOWN // max(len(recording.events), 1))
    mistakes = np.array([bar[0] for kind, bar in bars if kind in ("missed", "false alarm")])
    firsts = np.linspace(0, length - shown, 200).astype(int)
    first = max(firsts, key=lambda at: np.sum((mistakes >= at) & (mistakes < at + shown)))
    frames = recording.frames[first : first + shown].astype(float)
    lively = frames[:, np.argsort(-frames.std(0))[:CHANNELS_SHOWN]]
    lively = (lively - lively.mean(0)) / max(np.ptp(lively - lively.mean(0)), 1e-30)
    every = slice(None, None, shown // 3000 + 1)
    axes.plot((first + np.arange(shown))[every] / rate, 1.8 * (lively - lively.min())[every], lw=0.6, color="#444")
    for kind, (start, stop, label, *_) in bars:
        if first <= (start + stop) / 2 < first + shown:
            lane = _LANES["true" if kind in ("true", "missed") else "found"]
            axes.broken_barh([(start / rate, (stop - start) / rate)], (lane, 0.3), color=COLOURS[kind], linewidth=0)
            axes.text((start + stop) / 2 / rate, lane + 0.35, shortened([label], 12)[0], ha="center", fontsize=7)
    axes.set(xlim=(first / rate, (first + shown) / rate), ylim=(-1.9, 1.9))
    axes.set_yticks([lane + 0.15 for lane in _LANES.values()], list(_LANES))
    axes.set_title(shortened([recording.subject])[0], loc="left", fontsize=9)


@styled
def timelines(outcomes: Sequence[Outcome], rate: float) -> Figure:
    figure, rows = panels(1, len(outcomes), width=10, height=1.7 + 0.6 / len(outcomes))
    for axes, outcome in zip(rows, outcomes, strict=True):
        _timeline(axes, outcome, rate)
    rows[-1].set_xlabel("seconds")
    patches = [Patch(color=colour, label=kind) for kind, colour in COLOURS.items()]
    figure.legend(handles=patches, loc="outside upper right", ncols=4)
    return figure


def _by_class(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    true = Counter(str(mark[2]) for one in outcomes for mark in one.recording.events)
    found = Counter(str(event.label) for one in outcomes for event, _ in one.hits)
    false = Counter(str(event.label) for one in outcomes for event in one.false)
    rows = [(label, true[label], found[label], false[label]) for label in sorted(true | false, key=natural)]
    return pd.DataFrame(rows, columns=["label", "events", "found", "false alarms"])


def write_report(path: Path, evaluation: SpottingEvaluation, recordings: Recordings, record: dict[str, Any]) -> None:
    setting = evaluation.settings[0]
    outcomes, busiest = evaluation.outcomes(setting), {}
    for one in sorted(outcomes, key=lambda one: len(one.recording.events) + len(one.false)):
        busiest[one.recording.subject] = one
    shown = [busiest[name] for name in sorted(busiest, key=natural)[:TIMELINES]]
    rule = (
        "A report is right if it has the right label, its middle lies in a true event that no other has found, and it "
        f"comes within {LATEST:g} s of that event's end. Every other report is a false alarm."
    )
    where = f"{setting.capitalize()}: the stretch of each subject's busiest recording that has the most mistakes."
    sections = [
        Section("Scores", rule, tables=[evaluation.summary()], points=verdict(evaluation)),
        Section(
            "Found against false alarms",
            "Each line runs over the thresholds. Its dot is what training chose; spotter.false_alarms moves it.",
            [trade_off(evaluation)],
        ),
        Section("Timelines", where, [timelines(shown, evaluation.rate)]),
        Section("Scores by class", f"{setting.capitalize()}.", tables=[_by_class(outcomes)]),
        Section("Scores by subject", "", tables=[evaluation.by_subject()]),
    ]
    write_run_page(path, sections, recordings, record)
