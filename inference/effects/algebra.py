"""The exact posterior of nested Gaussian effects, from the count and the total of each (session, class) cell.

Features are independent. In each, a level (everyone, a subject, a session) adds to the vector of class means one
effect common to all classes and one of each class's own, so its covariance is Q = common · 11ᵀ + diag(own). A
session's examples give the likelihood exp(hᵀa − aᵀΛa / 2) of its subject's class means a. In this information form
likelihoods add up, and pass up through a level as (I + ΛQ)⁻¹ h and (I + ΛQ)⁻¹ Λ.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gesturezoo.models.batch import Examples

EVERYONE, SUBJECT, SESSION = range(3)


class Variances(NamedTuple):
    """Of the effects at each level, and of the noise."""

    common: Tensor  # [levels, features]
    own: Tensor  # [levels, classes, features]
    noise: Tensor  # [classes, features]

    def covariance(self, level: int) -> Tensor:
        """Q `[features, classes, classes]`."""
        return self.common[level, :, None, None] + self.own[level].T.diag_embed()

    def with_class(self) -> "Variances":
        """With one more class, which varies as much as the others do on average."""
        own, noise = (torch.cat([v, v.mean(-2, keepdim=True)], -2) for v in (self.own, self.noise))
        return Variances(self.common, own, noise)


class Statistics(NamedTuple):
    """The sufficient statistics of one subject or, with a dimension in front, of several. Counts may be fractions."""

    count: Tensor  # type: ignore[assignment]  # [sessions, classes]
    total: Tensor  # [sessions, classes, features]

    @classmethod
    def of(cls, z: Tensor, shares: Tensor, session: Tensor) -> "Statistics":
        """From features, and the share `[examples, classes]` that each example has in each class."""
        sessions = int(session.max()) + 1 if len(session) else 0
        count, total = z.new_zeros(sessions, shares.shape[1]), z.new_zeros(sessions, shares.shape[1], z.shape[1])
        for index in session.unique():
            own = shares[session == index].to(z)
            count[index], total[index] = own.sum(0), own.T @ z[session == index]
        return cls(count, total)

    @classmethod
    def by_subject(cls, examples: Examples) -> list["Statistics"]:
        shares = one_hot(examples.y, examples.n_classes)
        return [cls.of(examples.x[rows], shares[rows], examples.session[rows]) for rows in examples.rows_by_subject()]

    def grown(self, sessions: int, classes: int) -> "Statistics":
        """With empty cells, up to at least that many."""
        more = (0, classes - self.count.shape[1], 0, max(sessions - len(self.count), 0))
        return Statistics(pad(self.count, more), pad(self.total, (0, 0, *more)))

    def plus(self, other: "Statistics") -> "Statistics":
        shape = max(len(self.count), len(other.count)), max(self.count.shape[1], other.count.shape[1])
        return Statistics(*(a + b for a, b in zip(self.grown(*shape), other.grown(*shape), strict=True)))


class ClassMeans(NamedTuple):
    """A Gaussian over the vector of class means, in each feature."""

    mean: Tensor  # [features, classes]
    covariance: Tensor  # [features, classes, classes]

    def plus(self, covariance: Tensor) -> "ClassMeans":
        return ClassMeans(self.mean, self.covariance + covariance)

    def given(self, information: "Information") -> "ClassMeans":
        covariance = torch.linalg.solve(_identity_plus(self.covariance @ information.precision), self.covariance)
        surprise = information.info_vec - _times(information.precision, self.mean)
        return ClassMeans(self.mean + _times(covariance, surprise), covariance)


class Information(NamedTuple):
    """A likelihood of class means a in information form: exp(constant + info_vecᵀa − aᵀ precision a / 2)."""

    precision: Tensor  # [..., features, classes, classes]
    info_vec: Tensor  # [..., features, classes]
    constant: Tensor  # [...]

    def through(self, covariance: Tensor) -> "Information":
        """The likelihood of the means one level up, with effects of this covariance integrated out."""
        inflation = _identity_plus(self.precision @ covariance)
        inverse = torch.linalg.inv(inflation)
        info_vec = _times(inverse, self.info_vec)
        constant = ((self.info_vec * _times(covariance, info_vec)).sum(-1) - inflation.slogdet().logabsdet).sum(-1) / 2
        return Information(inverse @ self.precision, info_vec, self.constant + constant)

    def summed(self) -> "Information":
        return Information(*(part.sum(0) for part in self))


def _identity_plus(matrix: Tensor) -> Tensor:
    return matrix + torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[..., None, :]).sum(-1)


def information_of(statistics: Statistics, variances: Variances) -> Information:
    """The likelihood of a subject's class means, with their sessions' effects integrated out.

    It leaves out the scatter within cells, which does not depend on the means.
    """
    count, total = statistics.count.double()[..., None], statistics.total.double()
    common, spread = variances.common[SESSION], variances.noise + count * variances.own[SESSION]
    # First as if a session had no common effect; the Sherman-Morrison formula then takes its part away.
    weight, info_vec = count / spread, total / spread
    inflation, net = 1 + common * weight.sum(-2, keepdim=True), info_vec.sum(-2, keepdim=True)
    taken = weight * (common / inflation)
    precision = weight.sum(-3).mT.diag_embed() - torch.einsum("...sck,...sdk->...kcd", taken, weight)
    each = total * info_vec * variances.own[SESSION] / variances.noise - (spread / variances.noise).log()
    constant = (each.sum((-3, -2, -1)) + (common / inflation * net.square() - inflation.log()).sum((-3, -2, -1))) / 2
    return Information(precision, (info_vec - taken * net).sum(-3).mT, constant)


def log_likelihood(statistics: Statistics, squares: Tensor, variances: Variances) -> Tensor:
    """The marginal likelihood of some subjects' examples, whose `squares` are summed by class."""
    information = information_of(statistics, variances).through(variances.covariance(SUBJECT)).summed()
    scatter = squares / variances.noise + statistics.count.sum((0, 1))[:, None] * (2 * torch.pi * variances.noise).log()
    return information.through(variances.covariance(EVERYONE)).constant - scatter.sum() / 2


def shared_means(people: list[Statistics], variances: Variances) -> ClassMeans:
    """The posterior of everyone's class means."""
    prior, between = variances.covariance(EVERYONE), variances.covariance(SUBJECT)
    total = Information(torch.zeros_like(prior), torch.zeros_like(prior[..., 0]), prior.new_zeros(()))
    for statistics in people:
        total = Information(*map(torch.add, total, information_of(statistics, variances).through(between)))
    return ClassMeans(torch.zeros_like(prior[..., 0]), prior).given(total)


def cavity(shared: ClassMeans, statistics: Statistics, variances: Variances) -> ClassMeans:
    """Everyone's class means without one subject's examples, which must not count twice in that subject's own."""
    if not len(statistics.count):
        return shared
    theirs = information_of(statistics, variances).through(variances.covariance(SUBJECT))
    return shared.given(Information(*map(torch.neg, theirs)))


def subject_means(shared: ClassMeans, statistics: Statistics, variances: Variances) -> ClassMeans:
    """The posterior of one subject's class means. `shared` has not seen their examples."""
    prior = shared.plus(variances.covariance(SUBJECT))
    return prior.given(information_of(statistics, variances)) if len(statistics.count) else prior


def session_means(subject: ClassMeans, statistics: Statistics, session: int | None, variances: Variances) -> ClassMeans:
    """The posterior of the class means in one session, or in a fresh one. `subject` has seen all of `statistics`."""
    between = variances.covariance(SESSION)
    if session is None or session >= len(statistics.count):
        return subject.plus(between)
    information = information_of(Statistics(*(part[session, None] for part in statistics)), variances)
    kept = _identity_plus(-between @ information.precision)
    mean = _times(kept, subject.mean) + _times(between, information.info_vec)
    return ClassMeans(mean, kept @ (subject.covariance @ kept.mT + between))


def solve_cells(residuals: Tensor, count: Tensor, variances: Variances) -> Tensor:
    """K⁻¹ `residuals`, where K is the covariance of one subject's cell means and both are `[draws, *total.shape]`.

    Given the shared means, an effect's posterior mean is its variance times the sum of these over its cells.
    """
    weight = count[..., None] / (variances.noise + count[..., None] * variances.own[SESSION])
    taken = weight / (1 / variances.common[SESSION] + weight.sum(-2, keepdim=True))

    def within(v: Tensor) -> Tensor:
        return weight * v - taken * (weight * v).sum(-2, keepdim=True)

    between = variances.covariance(SUBJECT)
    information = information_of(Statistics(count, torch.zeros_like(weight)), variances)
    covariance = ClassMeans(torch.zeros_like(information.info_vec), between).given(information).covariance
    return within(residuals - torch.einsum("kcd,ndk->nck", covariance, within(residuals).sum(1))[:, None])
