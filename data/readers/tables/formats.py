"""Files other than delimited text, as data frames: Parquet, NumPy, Edge Impulse's and CreateAI's JSON, and Excel."""

import json
from collections.abc import Collection
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from gesturezoo.data.errors import DataError, reading
from gesturezoo.data.readers.options import AXES, ROLES, Options
from gesturezoo.data.readers.tables.columns import generated, synonym
from gesturezoo.data.readers.text import decoded
from gesturezoo.data.recordings import caseless, listed
from gesturezoo.data.sensors.points import point_names

_MAX_COORDINATES = 4  # of a landmark: x, y, z and a visibility
_MIN_FRAMES = 10  # fewer, beside more channels, may be the channels themselves


def _chosen(path: Path, key: str | None, names: Collection[str], likely: list[str]) -> str:
    """The sheet or array that `data.key` names, or else the only likely one."""
    if key is None and len(likely) == 1:
        return likely[0]
    if key is None or key not in names:
        raise DataError(f"{path} holds {listed(names)}: name the one to read with data.key")
    return key


def workbook_text(path: Path, key: str | None) -> str:
    """A sheet as CSV, since it may have the same titles, units and empty rows."""
    with reading(path, f"cannot read {path} as an Excel workbook", extra="excel"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = [name for name, sheet in sheets.items() if sheet.size] or [*sheets][:1]
    numeric = [name for name in filled if any(isinstance(cell, Real) for cell in sheets[name].to_numpy().flat)]
    return sheets[_chosen(path, key, sheets, numeric or filled)].to_csv(index=False, header=False, lineterminator="\n")


def index_as_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Move an index that has a name, or holds times, into the columns."""
    if frame.index.dtype.kind in "Mm":
        frame = frame.rename_axis("time")
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def _parquet(path: Path, options: Options) -> pd.DataFrame:
    with reading(path, f"cannot read {path} as a Parquet file", extra="parquet"):
        frame = index_as_column(pd.read_parquet(path, engine="pyarrow"))
    frame.attrs = {}  # the file's own are not what `READERS` mean by them
    if frame.columns.nlevels > 1:
        frame.columns = ["_".join(filter(None, map(str, levels))) for levels in frame.columns]
    return frame.astype({name: "string" for name, dtype in frame.dtypes.items() if dtype.kind == "O"})


def _json(path: Path, options: Options) -> pd.DataFrame:
    """One sample of Edge Impulse's, or CreateAI's list of actions with their recordings."""
    with reading(path, f"cannot read {path} as the JSON of Edge Impulse or micro:bit CreateAI"):
        content = json.loads(decoded(path, options.encoding))
        if isinstance(content, dict):
            payload = content["payload"]
            frame = pd.DataFrame(payload["values"], columns=[sensor["name"] for sensor in payload["sensors"]])
            if path.name.count(".") > 1 and not path.name.startswith("testing."):  # it names files label.anything.json
                frame.attrs["label"] = path.name.partition(".")[0]
            return frame.assign(time_ms=np.arange(len(frame)) * float(payload["interval_ms"]))
        takes = [(action["name"], take["data"]) for action in content for take in action["recordings"]]
        parts = [pd.DataFrame(data).assign(label=label) for label, data in takes]
        return pd.concat(parts, keys=range(1, len(parts) + 1), names=["sequence"]).reset_index("sequence")


def _numpy(path: Path, options: Options) -> pd.DataFrame:
    """One array of frames, and any others that are named for a role; or arrays that are the columns of a table."""
    refusal = f"cannot read {path} as NumPy arrays of numbers or text; pickled objects are never loaded"
    with reading(path, refusal), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        arrays = {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        arrays = {name: _decoded(x) for name, x in arrays.items()}
        columns = {name: x for name, x in arrays.items() if x.ndim == 1}
        roles = _roles(arrays, options)
        likely = [name for name, x in arrays.items() if x.ndim > 1 and name not in roles.values()]
        is_table = not likely and len(columns) > 1 and options.key is None
        used = [*columns] if is_table else [_chosen(path, options.key, arrays, likely or [*columns] or [*arrays])]
        beside = {role: arrays[name].squeeze() for role, name in roles.items() if name not in used}
        frame = pd.DataFrame(columns | beside) if is_table else _unstacked(path, arrays[used[0]], beside, options)
    if unused := [name for name in arrays if name not in (*used, *roles.values())]:
        frame.attrs.setdefault("notes", []).append(f"skipped the arrays {listed(unused)}; data.columns can name one")
    return frame


def _decoded(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array


def _roles(arrays: dict[str, np.ndarray], options: Options) -> dict[str, str]:
    """The arrays of one value or one column that are named for a role, under the column that each becomes."""
    roles, named = {}, [*map(caseless, options.columns.values())]
    lengths = {len(x) for x in arrays.values() if x.ndim > 1}
    for name, x in sorted(arrays.items(), key=lambda item: len(item[0])):  # so that `labels` overrides `y`
        column = {"y": "label", "t": "time"}.get(caseless(name), name if synonym(name)[0] else name.removesuffix("s"))
        is_legend = caseless(name).endswith("names") and x.size not in lengths  # as `class_names` lists the classes
        if caseless(name) in named:
            roles[name] = name
        elif synonym(column)[0] in ROLES and x.shape[1:] in ((), (1,)) and not is_legend:
            roles[column] = name
    return roles


def _usual_axes(path: Path, shape: tuple[int, ...], roles: dict[str, np.ndarray]) -> list[str]:
    """Frames then channels, perhaps for each sequence. A shape that is as likely to mean something else is refused."""
    labelled = any(synonym(name)[0] != "time" and x.shape == shape[:1] for name, x in roles.items())
    clear = len(shape) == 2 or (len(shape) == 3 and (labelled or shape[2] > _MAX_COORDINATES))
    if not clear or shape[-2] < _MIN_FRAMES <= shape[-1]:
        raise DataError(
            f"{path} has an array of shape {list(shape)}: say what each axis is, as in "
            "'data.axes=[sequence,frame,channel]' or, for a recording of landmarks, sensor=landmarks"
        )
    return list(AXES[-len(shape) :])


def _axes_of_points(shape: tuple[int, ...], roles: dict[str, np.ndarray], options: Options) -> list[str] | None:
    """Those of landmarks, `[frames, points, values]` or several such, if the array is of that kind."""
    if not options.has_points or len(shape) not in (3, 4) or not 1 < shape[-1] <= _MAX_COORDINATES:
        return None
    if (len(shape) == 3 and roles) or [*options.axes[-2:]] not in ([], ["channel", "channel"]):
        return None
    return [*AXES[4 - len(shape) :], "channel"]


def _unstacked(path: Path, values: np.ndarray, roles: dict[str, np.ndarray], options: Options) -> pd.DataFrame:
    """A row for each frame of an array, with its `roles`. Frames of NaN at the end of stacked sequences are padding."""
    if values.dtype.names:
        return pd.DataFrame({name: _decoded(values[name]) for name in values.dtype.names} | roles)
    points = _axes_of_points(values.shape, roles, options)
    axes = options.axes or points or _usual_axes(path, values.shape, roles)
    named = point_names(*values.shape[-2:]) if points and values.shape[-1] != 3 else None
    if len(axes) != values.ndim or values.dtype.kind not in "biuf" or not values.size:
        raise DataError(f"{path} has {values.dtype} {list(values.shape)}, not numbers along data.axes={axes}")
    count, length = (values.shape[axes.index(axis)] if axis in axes else 1 for axis in AXES[:2])
    values = values.transpose(np.argsort([AXES.index(axis) for axis in axes], kind="stable")).reshape(count, length, -1)
    frame = pd.DataFrame(
        values.reshape(count * length, -1), columns=named or generated(values.shape[2]), dtype=np.float64
    )
    for name, x in roles.items():
        per_frame = "sequence" not in axes or synonym(name)[0] == "time"
        if x.ndim and len(x) != (length if per_frame else count):
            raise DataError(f"{path}: {name} has {len(x)} values, for {count} sequences of {length} frames")
        frame[name] = np.broadcast_to(x if per_frame else x[..., None], (count, length)).ravel()
    if not options.axes:
        frame.attrs["notes"] = [f"took the axes for {', '.join(axes)}; data.axes says otherwise"]
    if "sequence" not in axes:
        return frame
    frame["sequence"] = np.arange(count).repeat(length)
    return frame[unpadded(values).ravel()]


def unpadded(values: np.ndarray) -> np.ndarray:
    """Mark the frames of `[sequences, frames, channels]` up to each sequence's last that has a value."""
    present = np.logical_or.accumulate(~np.isnan(values).all(2)[:, ::-1], axis=1)[:, ::-1]
    present[:, 0] = True
    return present


# A frame's `attrs` may hold "notes", and a "label" for all its rows.
READERS = {".parquet": _parquet, ".npy": _numpy, ".npz": _numpy, ".json": _json}
