"""Stochastic gradient ascent on the ELBO, with a state that can be saved after any step."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from gesturezoo.data.settings import Count, Fraction, Positive
from gesturezoo.guides.base import Block
from gesturezoo.inference.adam import BETA1, Adam
from gesturezoo.inference.base import NO_CHECKPOINTS, Checkpointer, State, nest, part, split
from gesturezoo.inference.driver import drive
from gesturezoo.inference.runtime.hierarchy import Path
from gesturezoo.inference.runtime.program import Program
from gesturezoo.inference.svi.elbo import ELBO
from gesturezoo.inference.svi.schedule import Schedule
from gesturezoo.models.errors import ModelError

LOG_SCALE_HORIZON = 0.25  # a scale's gradient is forgotten by the time that its log has moved this far
EARLY = 0.3  # of a fit: long enough for every component of a mixture to settle on the subjects dealt to it
TEMPERING_POWER = 4  # the KL's default weight falls to a sixteenth at twice `untempered`, and soon meets its floor


@dataclass(frozen=True)
class TrainerSettings:
    """The settings of `conf/inference/svi.yaml` that a posterior needs too, since it trains new subjects."""

    fewest_steps: Count
    patience: Annotated[float, Field(ge=2)]
    batch_size: Count
    optimizer: Literal["adam", "rmsprop"]
    adam_beta2: Fraction
    rmsprop_beta2: Fraction
    learning_rate: Positive
    decay: bool
    kl_weight: Positive | None
    untempered: Count
    least_kl_weight: Fraction
    personalize_epochs: Count | None
    fewest_personalize_epochs: Count
    draws: Count

    def schedule(self, epochs: int | None, fewest: int) -> Schedule:
        """Exactly `epochs` or, if that is None, until `fewest` have been level, and then as many again."""
        return Schedule(epochs) if epochs else Schedule(fewest, math.ceil(self.patience * fewest))

    def train(self, elbo: ELBO, schedule: Schedule, *driving: Any) -> State:
        """Train the blocks in place. `driving` are the arguments of `Trainer.run`, which gives the result."""
        return Trainer(elbo, self, schedule).run(*driving)

    def weight(self, program: Program) -> float:
        """The weight of the KL. Independent Gaussians over many values underfit, so it falls with their number."""
        if self.kl_weight is not None:
            return self.kl_weight
        if program.generative:  # every feature is observed, so the likelihood grows with the values too
            return 1.0
        size = max(sum(site.shape.numel() for site in program.structure.at(level)) for level in range(3))
        weight = (self.untempered / max(size, self.untempered)) ** TEMPERING_POWER
        return max(weight, self.least_kl_weight)


class Optimizer:
    """Adam for one block alone, so that momentum never moves a subject who is not in the batch."""

    def __init__(self, block: Block, settings: TrainerSettings) -> None:
        self.trained = {name: block.tensors[name] for name in block.rates}
        self.late = [self.trained[name] for name in block.late]
        alike: dict[tuple[float, bool], State] = {}
        for name, tensor in self.trained.items():
            alike.setdefault((block.rates[name], name in block.log_scales), {})[name] = tensor
        self.groups = {kind: Adam(tensors) for kind, tensors in alike.items()}
        is_adam = settings.optimizer == "adam"  # with no momentum, Adam is RMSprop
        self.betas = (BETA1, settings.adam_beta2) if is_adam else (0.0, settings.rmsprop_beta2)

    def step(self, learning_rate: float, early: bool) -> None:
        for tensor in self.late if early else ():
            tensor.grad = None
        for (multiplier, is_log_scale), adam in self.groups.items():
            rate, (beta1, beta2) = learning_rate * multiplier, self.betas
            if is_log_scale:  # its gradient grows as a power of the scale, and a long memory would stall it
                beta1, beta2 = 0.0, min(beta2, math.exp(-rate / LOG_SCALE_HORIZON))
            adam.step(rate, beta1, beta2)

    def state(self) -> State:
        return {key: value for adam in self.groups.values() for key, value in adam.state.items()}

    def load(self, state: State) -> None:
        own = self.state()
        for key, value in state.items():
            own[key].copy_(value)


class Trainer:
    """Trains an ELBO's blocks and the model's parameters in place, one minibatch a step."""

    def __init__(self, elbo: ELBO, settings: TrainerSettings, schedule: Schedule, hold_late: bool = False) -> None:
        self.elbo, self.settings, self.schedule = elbo, settings, schedule
        self.held = schedule.end if hold_late else schedule.window // 2  # the epochs for which late tensors wait
        self.device, self.n_batches = elbo.x.device, elbo.n_batches()
        self.kl_weight = settings.weight(elbo.program)
        self.blocks = {_key(path): elbo.blocks[path] for path in elbo.sizes if path not in elbo.frozen}
        if () not in elbo.frozen:
            self.blocks["params"] = elbo.parameters()
        self.optimizers = self._new_optimizers()
        self.done = 0
        self.batches: list[tuple[int, Tensor]] = []  # what is left of this epoch
        self.history = torch.zeros(schedule.end, 2, dtype=torch.float64, device=self.device)  # log likelihood and KL
        self.shown: dict[str, str] = {}
        # Until a block this large has been freed, glibc gives each step's temporaries back to the system and faults
        # them in again, which takes a tenth of the time.
        torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")

    def _new_optimizers(self) -> dict[str, Optimizer]:
        return {key: Optimizer(block, self.settings) for key, block in self.blocks.items() if block.rates}

    def run(self, checkpointer: Checkpointer = NO_CHECKPOINTS, name: str = "svi", progress: bool = False) -> State:
        """Train to the end, and return each epoch's log likelihood and KL, and whether it converged."""
        drive(self, lambda: self.schedule.end * self.n_batches, checkpointer, name, progress)
        for optimizer in self.optimizers.values():
            for tensor in optimizer.trained.values():
                tensor.requires_grad_(False)
        log_likelihood, kl = self.history[: self.schedule.end].cpu().T
        return {"log_likelihood": log_likelihood, "kl": kl, "converged": torch.tensor(bool(self.schedule.plateau))}

    def step(self) -> dict[str, str]:
        epoch = self.done // self.n_batches
        self.batches = self.batches or self.elbo.minibatches()
        index, rows = self.batches.pop(0)
        progress = (epoch + 1) / self.schedule.epochs
        weight = self.kl_weight * self.elbo.program.structure.prior_weight(progress)
        with torch.enable_grad():
            log_likelihood, kl = self.elbo.terms(index, rows, self.n_batches, early=progress < EARLY)
            loss = weight * kl - log_likelihood
            if loss.requires_grad:
                loss.backward()
        decay = self.schedule.rate(epoch) if self.settings.decay else 1.0
        for key in ("params", *map(_key, self.elbo.groups[index].paths)):
            if key in self.optimizers:
                self.optimizers[key].step(self.settings.learning_rate * decay, early=epoch < self.held)
        self.history[epoch] += torch.stack([log_likelihood.detach(), kl.detach()])
        self.done += 1
        if not self.batches:
            if not self.history[epoch].isfinite().all():
                raise ModelError(f"the ELBO is not finite in epoch {epoch + 1}; lower inference.learning_rate")
            log_likelihoods, kls = self.history[: epoch + 1].T
            self.schedule.watch(log_likelihoods - self.kl_weight * kls, self.elbo.sizes[()])
            self.shown = {"log likelihood": f"{self.history[epoch, 0]:.1f}", "KL": f"{self.history[epoch, 1]:.1f}"}
        return self.shown

    def state(self) -> State:
        state = {"done": torch.tensor(self.done), "history": self.history, "generator/cpu": torch.get_rng_state()}
        state["plateau"] = torch.tensor(self.schedule.plateau or 0)
        if self.device.type == "cuda":
            state["generator/cuda"] = torch.cuda.get_rng_state(self.device)
        if self.batches:
            state["batches"] = torch.tensor([(index, len(rows)) for index, rows in self.batches])
            state["rows"] = torch.cat([rows for _, rows in self.batches])
        for key, block in self.blocks.items():
            state |= nest(f"blocks/{key}", block.tensors)
        if self.done < self.schedule.end * self.n_batches:  # a finished fit needs no moments, two thirds of its size
            for key, optimizer in self.optimizers.items():
                state |= nest(f"moments/{key}", optimizer.state())
        return {name: tensor.detach().clone() for name, tensor in state.items()}

    def load(self, saved: State) -> None:
        self.done, self.history = int(saved["done"]), saved["history"].clone()
        self.schedule.plateau = int(saved["plateau"]) or None
        blocks, moments = split(part(saved, "blocks")), split(part(saved, "moments"))
        for key, block in self.blocks.items():
            block.load(blocks.get(key, {}))
        self.optimizers = self._new_optimizers()  # a block may have made its tensors anew
        for key, optimizer in self.optimizers.items():
            optimizer.load(moments.get(key, {}))
        if "batches" in saved:
            indices, sizes = saved["batches"].T.tolist()
            self.batches = list(zip(indices, saved["rows"].split(sizes), strict=True))
        torch.set_rng_state(saved["generator/cpu"].cpu().clone())
        if "generator/cuda" in saved:
            torch.cuda.set_rng_state(saved["generator/cuda"].cpu(), self.device)


def _key(path: Path) -> str:
    return ".".join(map(str, path)) or "shared"
