"""One person's classifier or spotter as an ONNX file, traced from the code that was fitted.

tracing     from a function of tensors to a graph
graphs      joining graphs, and the finished file's bytes
draws       a Monte Carlo average over a posterior's draws
classifier  the graph of a classifier, and its check
spotter     the graph of a spotter's step, and its check
file        what both need to be checked and put in place
"""

from importlib.util import find_spec

from gesturezoo.errors import UsageError

if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
    raise UsageError(f"exporting needs {', '.join(missing)}: pip install 'gesturezoo[export]'")
