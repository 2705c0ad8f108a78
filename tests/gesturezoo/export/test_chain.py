import torch

from gesturezoo.export.chain import Chains
from gesturezoo.models.batch import Ragged
from gesturezoo.models.chain import Weights, log_partition


def test_the_recursion_in_torch_is_the_compiled_one():
    """With draws of different sizes, potentials far below float32's, and a long sequence."""
    weights = [Weights(30 * torch.randn(2, k), torch.randn(3, k), 40 * torch.randn(3, k + 1, k)) for k in (2, 5)]
    frames, slope, intercept = torch.randn(300, 2), torch.tensor([[0.002], [0.001]]), torch.randn(2, 3)
    chains = Chains.of(weights, slope, intercept)
    message = chains.start()
    for frame in frames:
        message = chains.step(message, frame)
    log_z = torch.cat([log_partition(Ragged.of([frames]), Weights(*(w.double() for w in each))) for each in weights])
    expected = (slope * log_z + intercept).softmax(-1).mean(0)
    torch.testing.assert_close(chains.average(message), expected.float(), atol=1e-4, rtol=0)
