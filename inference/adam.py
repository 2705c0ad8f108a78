"""Adam (Kingma and Ba, 2015), and with a weight decay AdamW (Loshchilov and Hutter, 2019).

This calls torch's functional form. The classes of `torch.optim` import torch's compiler, which takes longer than a
small fit.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam

from gesturezoo.inference.base import State

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Kingma and Ba's


class Adam:
    """Trains some named tensors in place."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = {name: tensor.requires_grad_() for name, tensor in tensors.items()}
        self.state: State = {}
        for name, tensor in self.tensors.items():
            self.state[f"exp_avg/{name}"] = torch.zeros_like(tensor)
            self.state[f"exp_avg_sq/{name}"] = torch.zeros_like(tensor)
            self.state[f"step/{name}"] = tensor.new_zeros((), dtype=torch.float32)

    @torch.no_grad()
    def step(self, rate: float, beta1: float = BETA1, beta2: float = BETA2, weight_decay: float = 0.0) -> None:
        """Move the tensors that have a gradient, and then clear it."""
        gradients = {name: tensor.grad for name, tensor in self.tensors.items() if tensor.grad is not None}
        adam(
            params=[self.tensors[name] for name in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self.state[f"exp_avg/{name}"] for name in gradients],
            exp_avg_sqs=[self.state[f"exp_avg_sq/{name}"] for name in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"step/{name}"] for name in gradients],
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=beta1,
            beta2=beta2,
            lr=rate,
            weight_decay=weight_decay,
            eps=EPSILON,
            maximize=False,
        )
        for tensor in self.tensors.values():
            tensor.grad = None
