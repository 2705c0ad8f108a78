"""The average over a posterior's draws, as a loop that runs the model function on each.

Other draws would give another average, further from ours than the tolerance. So the file holds the very draws that
`predict` makes, but only of the sites that the label depends on, and in as few bits as leave the average alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from onnx import GraphProto, helper
from torch import Tensor

from gesturezoo.classifier.fitted import Fitted
from gesturezoo.export import graphs
from gesturezoo.export.file import TOLERANCE
from gesturezoo.export.tracing import trace
from gesturezoo.inference.base import State, Who
from gesturezoo.inference.runtime.hierarchy import Hierarchy
from gesturezoo.inference.runtime.run import Run
from gesturezoo.inference.svi.ensemble import Ensemble

Drawing = Hierarchy | Ensemble  # the posteriors that predict by running the model function on draws
STEPS = 127  # from a value's mean to its furthest draw


class Quantized(NamedTuple):
    """A site's draws are `mean + step * codes`."""

    mean: Tensor
    step: Tensor
    codes: Tensor  # [draws, ...]

    @classmethod
    def of(cls, draws: Tensor, dtype: torch.dtype) -> "Quantized":
        apart = draws - (mean := draws.mean(0))
        step = apart.abs().amax(0).clamp(min=1e-30) / STEPS
        apart /= step
        return cls(mean, step, (apart if dtype.is_floating_point else apart.round_()).to(dtype))

    def draw(self, code: Tensor) -> Tensor:
        return self.mean + self.step * code.float()


def _draws(fitted: Fitted, posterior: Drawing, who: Who, seed: int, x: Tensor) -> State:
    """The draws that `predict` makes for this subject, each site and parameter as `[draws, ...]`."""
    with fitted.running(seed, "predict"):
        runs = [run.values for run in posterior.runs(x[:1], who)]
    structure = posterior.program.structure
    return {name: torch.stack([run.pop(name) for run in runs]) for name in (*structure.sites, *structure.params)}


def _smallest(draws: State, probs: Callable[[State], Tensor], n: int) -> dict[str, Quantized]:
    """Quantize the draws, in the smallest type that keeps the average of `probs` well within the tolerance."""
    exact = sum(probs({name: values[i] for name, values in draws.items()}) for i in range(n))
    for dtype in (torch.int8, torch.float16, torch.float32):
        quantized = {name: Quantized.of(values, dtype) for name, values in draws.items()}
        near = sum(probs({name: site.draw(site.codes[i]) for name, site in quantized.items()}) for i in range(n))
        if torch.as_tensor(near - exact).abs().max() / n < TOLERANCE / 4:
            break
    return quantized


@torch.no_grad()
def averaged(fitted: Fitted, who: Who, seed: int, x: Tensor) -> list[GraphProto]:
    """The graphs from `features` to `average`, the mean probabilities. `x` are the features of some sequences."""
    posterior = fitted.posterior
    assert isinstance(posterior, Drawing)
    program, draws = posterior.program, _draws(fitted, posterior, who, seed, x)
    first = {name: values[0].clone() for name, values in draws.items()}
    draws = {name: values for name, values in draws.items() if (values != values[0]).any()}
    n = max(map(len, draws.values()), default=1)

    def probs(values: State, x: Tensor = x) -> Tensor:
        return program.probs(Run(program.model, program.batch(x, None, who), program.constants | first | values))

    quantized = _smallest(draws, probs, n)
    codes = {f"draws_{index}": site.codes for index, site in enumerate(quantized.values())}

    def one(x: Tensor, *own: Tensor) -> list[Tensor]:
        values = {name: site.draw(code) for (name, site), code in zip(quantized.items(), own, strict=True)}
        return [probs(values, x)[0]]

    body = trace(one, {"features": x[:1]} | {f"one_of_{name}": v[0] for name, v in codes.items()}, ["one"])
    inputs = [value for value in body.input if value.name != "features"]
    if not inputs:  # a point estimate
        return [body, graphs.of_node(helper.make_node("Identity", ["one"], ["average"]))]
    names = [value.name.removeprefix("one_of_") for value in inputs]
    scan = helper.make_node(
        "Scan", names, ["each"], body=graphs.joined([body], inputs, ["one"]), num_scan_inputs=len(names)
    )
    mean = helper.make_node("ReduceMean", ["each", "first"], ["average"], keepdims=0)
    loop = graphs.of_node(scan, **{name: codes[name] for name in names})
    return [loop, graphs.of_node(mean, first=torch.tensor([0]))]
