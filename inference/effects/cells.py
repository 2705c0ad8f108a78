"""The exact posterior of nested Gaussian effects, from each (session, class) cell's count and total.

Coordinates are independent. In each, a level (everyone, a subject, a session) adds to the vector of class means one
effect common to all classes and one of each class's own, so its covariance is Q = common · 11ᵀ + diag(own). What a
session's examples say of its subject's class means is exp(hᵀa − aᵀΛa / 2); these add up, and pass through a level
as (I + ΛQ)⁻¹ h and (I + ΛQ)⁻¹ Λ.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

EVERYONE, SUBJECT, SESSION = range(3)


class Variances(NamedTuple):
    common: Tensor  # [levels, coordinates]
    own: Tensor  # [levels, classes, coordinates]
    noise: Tensor  # [classes, coordinates]

    def covariance(self, level: int) -> Tensor:
        """Q `[coordinates, classes, classes]`."""
        return self.common[level, :, None, None] + self.own[level].T.diag_embed()

    def with_class(self) -> "Variances":
        """With one more, which varies as much as the others do on average."""
        own, noise = (torch.cat([v, v.mean(-2, keepdim=True)], -2) for v in (self.own, self.noise))
        return Variances(self.common, own, noise)


class Cells(NamedTuple):
    """One subject's examples, or with a further dimension in front several subjects'. A count may be a fraction."""

    count: Tensor  # type: ignore[assignment]  # [sessions, classes]
    total: Tensor  # [sessions, classes, coordinates]

    @classmethod
    def of(cls, z: Tensor, shares: Tensor, session: Tensor) -> "Cells":
        """From coordinates, and the share `[examples, classes]` that each example has in each class."""
        sessions = int(session.max()) + 1 if len(session) else 0
        count, total = z.new_zeros(sessions, shares.shape[1]), z.new_zeros(sessions, shares.shape[1], z.shape[1])
        for index in session.unique():
            own = shares[session == index].to(z)
            count[index], total[index] = own.sum(0), own.T @ z[session == index]
        return cls(count, total)

    def grown(self, sessions: int, classes: int) -> "Cells":
        """With empty cells, up to at least that many."""
        more = (0, classes - self.count.shape[1], 0, max(sessions - len(self.count), 0))
        return Cells(pad(self.count, more), pad(self.total, (0, 0, *more)))

    def plus(self, other: "Cells") -> "Cells":
        shape = max(len(self.count), len(other.count)), max(self.count.shape[1], other.count.shape[1])
        return Cells(*(a + b for a, b in zip(self.grown(*shape), other.grown(*shape), strict=True)))


class Gaussian(NamedTuple):
    mean: Tensor  # [coordinates, classes]
    covariance: Tensor  # [coordinates, classes, classes]

    def plus(self, covariance: Tensor) -> "Gaussian":
        return Gaussian(self.mean, self.covariance + covariance)

    def given(self, said: "Evidence") -> "Gaussian":
        covariance = torch.linalg.solve(_identity_plus(self.covariance @ said.precision), self.covariance)
        return Gaussian(self.mean + _times(covariance, said.pull - _times(said.precision, self.mean)), covariance)


class Evidence(NamedTuple):
    """exp(constant + pullᵀa − aᵀ precision a / 2), as a function of class means a."""

    precision: Tensor  # [..., coordinates, classes, classes]
    pull: Tensor  # [..., coordinates, classes]
    constant: Tensor  # [...]

    def through(self, covariance: Tensor) -> "Evidence":
        """What the same examples say of the means one level up."""
        blur = _identity_plus(self.precision @ covariance)
        inverse = torch.linalg.inv(blur)
        pull = _times(inverse, self.pull)
        constant = ((self.pull * _times(covariance, pull)).sum(-1) - blur.slogdet().logabsdet).sum(-1) / 2
        return Evidence(inverse @ self.precision, pull, self.constant + constant)

    def summed(self) -> "Evidence":
        return Evidence(*(part.sum(0) for part in self))


def _identity_plus(matrix: Tensor) -> Tensor:
    return matrix + torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[..., None, :]).sum(-1)


def evidence(cells: Cells, variances: Variances) -> Evidence:
    """What all of a subject's sessions say of the subject's class means, but for the scatter within cells."""
    count, total = cells.count.double()[..., None], cells.total.double()
    common, spread = variances.common[SESSION], variances.noise + count * variances.own[SESSION]
    weight, pull = count / spread, total / spread  # as if the session had no common effect, which then takes its part
    blur, net = 1 + common * weight.sum(-2, keepdim=True), pull.sum(-2, keepdim=True)
    taken = weight * (common / blur)
    precision = weight.sum(-3).mT.diag_embed() - torch.einsum("...sck,...sdk->...kcd", taken, weight)
    each = total * pull * variances.own[SESSION] / variances.noise - (spread / variances.noise).log()
    constant = (each.sum((-3, -2, -1)) + (common / blur * net.square() - blur.log()).sum((-3, -2, -1))) / 2
    return Evidence(precision, (pull - taken * net).sum(-3).mT, constant)


def log_likelihood(cells: Cells, squares: Tensor, variances: Variances) -> Tensor:
    """Of several subjects' examples, with all effects integrated out. `squares` is each class's sum of squares."""
    said = evidence(cells, variances).through(variances.covariance(SUBJECT)).summed()
    scatter = squares / variances.noise + cells.count.sum((0, 1))[:, None] * (2 * torch.pi * variances.noise).log()
    return said.through(variances.covariance(EVERYONE)).constant - scatter.sum() / 2


def shared_means(people: list[Cells], variances: Variances) -> Gaussian:
    """The posterior of everyone's class means."""
    prior, between = variances.covariance(EVERYONE), variances.covariance(SUBJECT)
    total = Evidence(torch.zeros_like(prior), torch.zeros_like(prior[..., 0]), prior.new_zeros(()))
    for cells in people:
        total = Evidence(*map(torch.add, total, evidence(cells, variances).through(between)))
    return Gaussian(torch.zeros_like(prior[..., 0]), prior).given(total)


def subject_means(shared: Gaussian, cells: Cells, variances: Variances) -> Gaussian:
    prior = shared.plus(variances.covariance(SUBJECT))
    return prior.given(evidence(cells, variances)) if len(cells.count) else prior


def session_means(subject: Gaussian, cells: Cells, session: int | None, variances: Variances) -> Gaussian:
    """Of one session, or of a fresh one. `subject` has already seen all of `cells`."""
    between = variances.covariance(SESSION)
    if session is None or session >= len(cells.count):
        return subject.plus(between)
    said = evidence(Cells(*(part[session, None] for part in cells)), variances)
    kept = _identity_plus(-between @ said.precision)
    mean = _times(kept, subject.mean) + _times(between, said.pull)
    return Gaussian(mean, kept @ (subject.covariance @ kept.mT + between))


def pulls(misses: Tensor, count: Tensor, variances: Variances) -> Tensor:
    """K⁻¹ `misses`, where K is the covariance of one subject's cell means and both are `[draws, *total.shape]`.

    Given the shared means, an effect's posterior mean is its variance times the sum of these over its cells.
    """
    weight = count[..., None] / (variances.noise + count[..., None] * variances.own[SESSION])
    taken = weight / (1 / variances.common[SESSION] + weight.sum(-2, keepdim=True))

    def within(v: Tensor) -> Tensor:
        return weight * v - taken * (weight * v).sum(-2, keepdim=True)

    between, said = variances.covariance(SUBJECT), evidence(Cells(count, torch.zeros_like(weight)), variances)
    covariance = Gaussian(torch.zeros_like(said.pull), between).given(said).covariance
    return within(misses - torch.einsum("kcd,ndk->nck", covariance, within(misses).sum(1))[:, None])
