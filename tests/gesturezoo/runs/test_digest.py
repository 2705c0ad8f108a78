import os
import subprocess
import sys

import pytest

from gesturezoo.runs.digest import value_digest

PRELUDE = """
import abc, dataclasses, functools, logging, types, typing
import numpy as np, pyro, torch
"""
# Each defines `model`, which depends on VALUE in another way.
MODELS = {
    "closure": "model = (lambda scale: lambda batch: scale)(VALUE)",
    "default": "def model(batch, scale=VALUE): pass",
    "keyword default": "def model(batch, *, scale=VALUE): pass",
    "constant": "def model(batch): return lambda: batch in {'a', 'b', 'c', VALUE}",
    "global": "scale = VALUE\ndef model(batch): return [scale for _ in batch]",
    "helper": "def helper(n): return helper(n) * VALUE\ndef model(batch): return helper(batch)",
    "module": "config = types.ModuleType('config'); config.scale = VALUE\ndef model(batch): return config.scale",
    "partial": "model = functools.partial(print, torch.zeros(5000).index_fill(0, torch.tensor(2500), VALUE))",
    "array": "a = np.zeros(5000); a[2500] = VALUE; log = logging.getLogger('a')\ndef model(batch): log.info(np.exp(a))",
    "handler": "model = pyro.poutine.scale(pyro.infer.config_enumerate(lambda batch: torch.exp(batch)), scale=VALUE)",
    "method": "class Model:\n def run(self, batch): pass\nown = Model(); own.scale = VALUE; model = own.run",
    "class": "class Model(abc.ABC):\n @property\n def scale(self): return VALUE\nmodel = Model()",
    "dataclass": "@dataclasses.dataclass(slots=True)\nclass Model:\n scale: float\nmodel = Model(VALUE)",
    "named tuple": "class Model(typing.NamedTuple):\n scale: float\nmodel = Model(VALUE)",
    "network": "torch.manual_seed(VALUE); net = torch.nn.Linear(3, 2)\ndef model(batch): return net(batch)",
    "cached": "helper = functools.cache(lambda: VALUE)\ndef model(batch): return helper()",
}


def digest(name, value):
    scope = {"__name__": "__main__"}
    exec(PRELUDE + MODELS[name].replace("VALUE", str(value)), scope)
    return value_digest(scope["model"])


@pytest.mark.parametrize("name", MODELS)
def test_whatever_a_function_depends_on_tells_it_apart(name):
    assert digest(name, 1) == digest(name, 1) != digest(name, 2)


@pytest.mark.slow
def test_another_process_gets_the_same_digests():
    script = f"import runpy; t = runpy.run_path({__file__!r}); print(*(t['digest'](name, 1) for name in t['MODELS']))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert printed.decode().split() == [digest(name, 1) for name in MODELS]


def test_what_cannot_be_looked_into_is_never_taken_for_the_same():
    scales = (scale for scale in (1, 2))
    assert value_digest(lambda: scales) != value_digest(lambda: scales)
