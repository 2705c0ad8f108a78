"""A folder never mixes two runs' outputs."""

import pytest

from gesturezoo.cli import outputs
from gesturezoo.cli.tasks import evaluate
from tests.toys import further

SMALL = ["model=hridge", "features=rocket", "features.size=84"]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: path.read_bytes() for path in files if path.name not in (".attempt.json", "multirun.yaml")}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [RuntimeError, further(KeyboardInterrupt)])
@pytest.mark.parametrize("sweep", [[], ["-m"]])
def test_a_run_that_stops_leaves_the_earlier_outputs_as_they_were(command, toy_file, monkeypatch, stop, sweep):
    def fail(*_):
        raise stop

    folder = command(*sweep, *SMALL, *toy_file, folder="out").folder / ("0" if sweep else "")
    before = contents(folder)
    assert {"scores.csv", "report.html", "metrics.json", "run.json", "config.yaml"} <= {path.name for path in before}
    monkeypatch.setattr(evaluate, "write_report", fail)
    try:
        assert command(*sweep, *SMALL, *toy_file, "seed=1", folder="out").status
    except RuntimeError:
        assert not sweep
    assert contents(folder) == before


def test_a_kill_while_publishing_leaves_no_mix(tmp_path, monkeypatch):
    def write(text):
        with outputs.publishing(tmp_path, {}) as aside:
            for name in "abc":
                outputs.write_json(aside.path(name), {"run": text})

    put = outputs.put_in_place
    for fatal in "abc":
        monkeypatch.setattr(outputs, "put_in_place", put)
        write("old")
        monkeypatch.setattr(outputs, "put_in_place", lambda a, b, fatal=fatal: 1 / (b.name != fatal) and put(a, b))
        with pytest.raises(ZeroDivisionError):
            write("new")
        assert len({path.read_text() for path in tmp_path.iterdir()}) == 1
