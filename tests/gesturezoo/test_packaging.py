import configparser
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gesturezoo.runs.provenance import code_digest

ROOT = Path(__file__).parents[2]
LINKED = ("conf", "data", "guides", "inference", "models")


def test_every_package_is_installed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    files = [path for name in ("gesturezoo", *LINKED) for path in (ROOT / name).rglob("__init__.py")]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in files}
    listed = setup["options"]["packages"].split()
    assert {name.removeprefix("gesturezoo.") for name in found} == {name.removeprefix("gesturezoo.") for name in listed}


@pytest.mark.slow
def test_a_clone_without_symlinks_runs_its_own_code(tmp_path):
    for name in ("gesturezoo", *LINKED):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns(*LINKED, "__pycache__"))
    shutil.copytree(ROOT / "conf", tmp_path / "conf", dirs_exist_ok=True)
    for name in LINKED:
        (tmp_path / "gesturezoo" / name).write_text(f"../{name}")
    (tmp_path / "conf" / "data" / "ours.yaml").write_text("name: ours\n_target_: gesturezoo.data.ours.read\n")
    (tmp_path / "data" / "ours.py").write_text("from gesturezoo.data.store import shoulder as read\n")
    command = [sys.executable, "-m", "gesturezoo", "task=convert", "data=ours", "hydra.run.dir=out"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, text=True)
    assert printed.startswith("Read 1149 sequences")


@pytest.mark.slow
def test_an_installed_copy_has_the_code_digest_of_its_clone(tmp_path):
    shutil.copytree(ROOT / "gesturezoo", tmp_path / "gesturezoo", ignore=shutil.ignore_patterns(*LINKED))
    for name in LINKED:
        shutil.copytree(ROOT / name, tmp_path / "gesturezoo" / name)
    command = [sys.executable, "-c", "from gesturezoo.runs.provenance import code_digest; print(code_digest([]))"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == code_digest([])
