"""A page of sections, with its figures inside it and all text escaped."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from omegaconf import OmegaConf

from gesturezoo.data.files import replacing
from gesturezoo.data.recordings import Recordings

STYLE: Any = {
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",  # the browser draws the text, so it may be in any script
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
styled = matplotlib.rc_context(STYLE)


@dataclass(frozen=True)
class Sketch:
    """A plot of one recording."""

    title: str
    caption: str
    lanes: Sequence[tuple[str, str]]  # each channel's name, and its line as SVG points in a box of 1000 × 100


@dataclass(frozen=True)
class Section:
    title: str
    lead: str
    figures: Sequence[Figure] = ()
    tables: Sequence[pd.DataFrame] = ()
    text: str = ""
    points: Sequence[str] = ()  # sentences that stand out
    galleries: Sequence[Sequence[Sketch]] = ()  # each side by side, where there is room


def cell(value: Any) -> str:
    if isinstance(value, float) and pd.notna(value):
        return f"{value:.3f}"
    return "" if pd.isna(value) else str(value)


def as_text(table: pd.DataFrame) -> str:
    return table.astype(object).map(cell).to_string(index=False)


@styled
def render(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def _data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()


def write_run_page(path: Path, sections: Sequence[Section], recordings: Recordings, record: dict[str, Any]) -> None:
    """Write a run's report, which ends in what is needed to repeat the run."""
    config = record["config"]
    settings = {key: config[key] for key in config["task"]["uses"]}
    settings |= {key: record[key] for key in ("data_sha256", "versions")}
    ending = [Section("Data", "", text=recordings.summary()), Section("Settings", "", text=OmegaConf.to_yaml(settings))]
    title = f"{config['model']['name']} on {config['data']['name']}, {settings.get('protocol', config['task'])['name']}"
    write_page(path, title, [*sections, *ending])


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("gesturezoo.report", "."), autoescape=True)
    page = environment.get_template("page.html").render(title=title, sections=sections, cell=cell, data_uri=_data_uri)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
