"""What a path says."""

import os
import re
from pathlib import PurePosixPath

from gesturezoo.data.errors import DataError

FIELDS = ("subject", "session", "label", "sequence", "sensor")
LAYOUTS = ("", "{subject}/", "{subject}/{label}/", "{subject}/{session}/{label}/")  # by depth, where none is given


def compiled(pattern: str) -> re.Pattern[str]:
    """Where a name can be divided in two ways, {label} takes all it can; failing that, * and {sequence} do."""
    parts, seen = [], set()
    for part in re.split(r"[/\\]", pattern.removeprefix("./")):
        for token in re.split(r"(\{\w*\}|\*)", part) if part != "**" else ():
            lazy = "?" * (token != "{label}" and ("{label}" in part or token not in ("*", "{sequence}")))
            if (name := token[1:-1]) in FIELDS and token[0] == "{":
                parts.append(f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+{lazy})")
                seen.add(name)
            elif set(token) & set("{}"):
                raise DataError(f"data.pattern knows * and {{{'}, {'.join(FIELDS)}}}, but not {token}")
            else:
                parts.append(f"[^/]*{lazy}" if token == "*" else re.escape(token))
        parts.append("(?:[^/]+/)*" if part == "**" else "/")
    return re.compile("".join(parts).removesuffix("/"), re.IGNORECASE)


def joining(layout: str, first: PurePosixPath, second: PurePosixPath) -> str:
    """The pattern under which two files are two sensors of one recording."""
    shared = re.sub(r"[^-_ .]*$", "", os.path.commonprefix([first.stem, second.stem]))  # noqa: RUF071 (of names)
    after = min(path.stem[len(shared) :].count("_") for path in (first, second))
    return f"{layout}{'{sequence}' * bool(shared)}{shared[-1:]}{{sensor}}{'_*' * after}{first.suffix}"
