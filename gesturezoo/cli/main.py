"""The `gesturezoo` command."""

import argparse
import gc
import logging
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from gesturezoo.cli import job, objective
from gesturezoo.data.settings import Incompatible
from gesturezoo.errors import MISTAKES, UsageError
from gesturezoo.runs.options import GROUPS

log = logging.getLogger(__name__)

SLURM = "hydra/launcher=submitit_slurm"
NEW_OBJECTS = 1_000_000  # between two searches for garbage
REQUEUES = 20  # of a job that times out; it resumes each time


def unprinted() -> Any:
    """A logging filter that keeps from the console what `main` will print there."""
    return lambda record: not getattr(record, "printed", False)


def _discard_output() -> None:
    """Standard output's reader has gone, as after `| head`. Whatever else is printed, even at exit, goes nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Console(logging.StreamHandler):
    """Lets a job finish and write its files though nobody reads its messages any more."""

    def handleError(self, record: logging.LogRecord) -> None:
        if isinstance(sys.exception(), BrokenPipeError):
            _discard_output()
        else:
            super().handleError(record)


class SweepFolder(Callback):
    """Notes where a sweep runs. Hydra skips `on_multirun_end` after a failure, so `main` writes the summary."""

    started: ClassVar[list[tuple[Path, str]]] = []

    def __init__(self, began: str) -> None:
        self.began = began  # which tells this sweep's jobs from any earlier ones in its folder

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            objective.check_sweeper(config)
        except UsageError as error:
            sys.exit(f"gesturezoo: {error}")  # Hydra would make a warning of an exception, and go on
        self.started.append((Path(config.hydra.sweep.dir).absolute(), self.began))


@hydra.main(config_path="pkg://gesturezoo.conf", config_name="config", version_base="1.3")
def application(config: DictConfig) -> float | None:
    """Run one job, and return its objective to Hydra's sweeper. In a sweep a failure returns the worst."""
    try:
        return job.run(config, HydraConfig.get())
    except BrokenPipeError:
        raise
    except Exception as error:
        in_sweep = HydraConfig.get().mode == RunMode.MULTIRUN
        outcome = "was skipped" if in_sweep and isinstance(error, Incompatible) else "failed"
        log.error("The job %s: %s", outcome, error, extra={"printed": not in_sweep})
        log.error("%s", traceback.format_exc(), extra={"printed": not in_sweep or isinstance(error, MISTAKES)})
        if in_sweep:
            return objective.worst(HydraConfig.get())
        if isinstance(error, (*MISTAKES, OSError, OmegaConfBaseException)):
            sys.exit(f"gesturezoo: {error}")  # here, or Hydra would add a line of its own
        raise


def _explain(error: Exception) -> str:
    """Hydra's message, without advice that does not apply here."""
    text = str(error).split("Config search path:")[0].strip()
    if unknown := re.match(r"Could not override '([^']+)'", text):
        return f"unknown key {unknown[1]}; gesturezoo --help lists the keys"
    if type(error).__name__ == "OverrideParseException" or text.startswith("Ambiguous value"):
        argument = getattr(error, "override", None) or text.split("'")[1]
        return (
            f"cannot parse {argument}: quote a value that has commas, brackets, = or non-ASCII letters twice, as in "
            "'data.path=\"a,é.csv\"', or add -m to sweep over a list"
        )
    return text


def _arguments(given: list[str]) -> list[str]:
    """Leave the checking of a group's keys to each job.

    Hydra would check a sweep's keys against the default model, and refuse `-m model=hbnn,hbmr inference.epochs=3`.
    """
    if {"-m", "--multirun"} & {*given} and any(argument.startswith("hydra.run.dir=") for argument in given):
        raise UsageError("a sweep's folder is hydra.sweep.dir, not hydra.run.dir")
    if SLURM in given and not any("max_num_timeout=" in argument for argument in given):
        after = given.index(SLURM) + 1  # the launcher's own default never requeues a job that times out
        given = [*given[:after], f"hydra.launcher.max_num_timeout={REQUEUES}", *given[after:]]
    return [re.sub(rf"^(?=({'|'.join([*GROUPS, 'data', 'protocol'])})\.[\w.]+=)", "++", argument) for argument in given]


def _run() -> bool:
    """Whether every job finished."""
    SweepFolder.started.clear()
    sys.argv[1:] = _arguments(sys.argv[1:])
    try:
        application()
    finally:
        failures = []
        for folder, began in SweepFolder.started:
            if any(folder.rglob("run.json")):
                from gesturezoo.cli.tasks.summarize import summarize_folder  # slow to import

                failures = summarize_folder(folder, began)
    return not failures


def command() -> None:
    """`main`, in a process of its own.

    Imports make a million objects that last to the end. Searching them for garbage, over and over and once more at
    exit, would take a quarter of a small job's time.
    """
    gc.set_threshold(NEW_OBJECTS)
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the telling to us
    if sys.version_info >= (3, 14):  # whose argparse refuses the lazy help text that Hydra 1.3 gives one of its flags
        argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        try:
            sys.exit(0 if _run() else 1)
        finally:
            sys.stdout.flush()  # now, so that a closed pipe is noticed here
    except BrokenPipeError:
        _discard_output()
        sys.exit(141)  # as a shell reports a program that SIGPIPE ended
    except (*MISTAKES, OSError) as error:
        sys.exit(f"gesturezoo: {error}")
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"gesturezoo: {_explain(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
