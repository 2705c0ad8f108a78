import pytest
import torch

from gesturezoo.export.chain import Chains
from gesturezoo.models.batch import Ragged
from gesturezoo.models.chain import Weights, log_partition


@pytest.mark.parametrize("scale, length", [(40, 300), (0.5, 8)], ids=["one path dominates", "many paths count"])
def test_the_recursion_in_torch_is_the_compiled_one(scale, length):
    """With draws of different sizes, potentials far below float32's, and a long sequence."""
    weights = [Weights(scale * torch.randn(2, k), torch.randn(3, k), scale * torch.randn(3, k + 1, k)) for k in (2, 5)]
    frames, intercept = torch.randn(length, 2), torch.randn(2, 3)
    slope = torch.tensor([[0.6], [0.3]]) / length
    chains = Chains.of(weights, slope, intercept)
    message = chains.start()
    for frame in frames:
        message = chains.step(message, frame)
    log_z = torch.cat([log_partition(Ragged.of([frames]), Weights(*(w.double() for w in each))) for each in weights])
    expected = (slope * log_z + intercept).softmax(-1).mean(0)
    torch.testing.assert_close(chains.average(message), expected.float(), atol=1e-4, rtol=0)
