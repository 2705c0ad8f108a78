"""`inference.init=beam`: another scheme starts from the states that one chain of the beam sampler finds."""

from dataclasses import replace
from typing import Literal

from threadpoolctl import threadpool_limits
from torch.nn.functional import normalize

from gesturezoo.guides.families import LEAST_WEIGHT
from gesturezoo.inference.base import Checkpointer
from gesturezoo.inference.driver import drive, seeds
from gesturezoo.inference.runtime.program import Program
from gesturezoo.models.batch import Examples

Init = Literal["beam"] | None
INITIAL_STATES, WARMUP = 50, 20  # as `inference=beam` has them


def with_beam_start(
    program: Program, init: Init, examples: Examples, checkpointer: Checkpointer, progress: bool
) -> Program:
    """The states beyond the sampler's K start with next to no weight, and as copies of the mean frame."""
    if init is None:
        return program
    from gesturezoo.inference.beam import form  # numba is slow to import, and only chain models need it
    from gesturezoo.inference.beam.kernel import BeamKernel, resized

    kernel = BeamKernel(program.model, INITIAL_STATES)
    with threadpool_limits(1):
        kernel.begin(WARMUP, form.read(program.model, examples), examples, *seeds(1))
        drive(kernel, WARMUP + 1, checkpointer, "beam-start", progress)
    draw = resized(kernel.draws[0], kernel.form.prior.cap)
    weights = {name: normalize(draw[name] + LEAST_WEIGHT, 1, -1) for name in form.WEIGHTS}
    names = draw.keys() & {*program.structure.sites, *program.structure.params}
    return replace(program, start={name: draw[name].float() for name in names} | weights)
