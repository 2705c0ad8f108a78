import pytest
import torch

from gesturezoo.inference.adam import Adam


@pytest.mark.parametrize("betas", [(0.9, 0.999), (0.0, 0.9)])
@pytest.mark.parametrize("weight_decay", [0.0, 0.05])
def test_its_steps_are_those_of_torchs_adamw_though_a_tensor_has_no_gradient_in_some(betas, weight_decay):
    torch.manual_seed(0)
    ours = {"always": torch.randn(3, 4), "sometimes": torch.randn(5).double()}
    theirs = {name: tensor.clone().requires_grad_() for name, tensor in ours.items()}
    adam, reference = Adam(ours), torch.optim.AdamW(theirs.values(), 0.1, betas, weight_decay=weight_decay)
    for step in range(9):
        for tensors in (ours, theirs):
            sum(x.sin().sum() for name, x in tensors.items() if name == "always" or step % 3 == 2).backward()
        adam.step(0.1, *betas, weight_decay)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours, theirs)
