"""The exact posterior of nested Gaussian effects, from the count and the total of each (session, class) cell.

Features are independent. In each, a level (everyone, a subject, a session) adds to the vector of class means one
effect common to all classes and one of each class's own, so its covariance is Q = common · 11ᵀ + diag(own). A
session's examples give the likelihood exp(hᵀa − aᵀΛa / 2) of its subject's class means a. In this information form
likelihoods add up, and pass up through a level as (I + ΛQ)⁻¹ h and (I + ΛQ)⁻¹ Λ. Each common effect adds one to
the rank of an otherwise diagonal matrix, so the time is linear in the classes.
"""

from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gesturezoo.inference.effects.low_rank import LowRankMatrix, Woodbury
from gesturezoo.models.batch import Examples

EVERYONE, SUBJECT, SESSION = range(3)
BLOCK = 2**18  # values in the statistics of the subjects that are worked on at once


class Variances(NamedTuple):
    """Of the effects at each level, and of the noise."""

    common: Tensor  # [levels, features]
    own: Tensor  # [levels, classes, features]
    noise: Tensor  # [classes, features]

    def covariance(self, level: int) -> LowRankMatrix:
        """Q, for each feature."""
        own = self.own[level].T.contiguous()
        ones = torch.ones_like(own[:, None])
        return LowRankMatrix(own, ones, self.common[level, :, None, None] * ones)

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

    @classmethod
    def stacked(cls, people: list["Statistics"]) -> "Statistics":
        return cls(*map(torch.stack, zip(*people, strict=True)))

    def grown(self, sessions: int, classes: int) -> "Statistics":
        """With empty cells, up to at least that many."""
        more = (0, classes - self.count.shape[1], 0, max(sessions - len(self.count), 0))
        return Statistics(pad(self.count, more), pad(self.total, (0, 0, *more))) if any(more) else self

    def plus(self, other: "Statistics") -> "Statistics":
        shape = max(len(self.count), len(other.count)), max(self.count.shape[1], other.count.shape[1])
        return Statistics(*(a + b for a, b in zip(self.grown(*shape), other.grown(*shape), strict=True)))


class ClassMeans(NamedTuple):
    """A Gaussian over the vector of class means, in each feature."""

    mean: Tensor  # [features, classes]
    covariance: LowRankMatrix

    @classmethod
    def about_zero(cls, covariance: LowRankMatrix) -> "ClassMeans":
        return cls(torch.zeros_like(covariance.diagonal), covariance)

    def plus(self, covariance: LowRankMatrix) -> "ClassMeans":
        return ClassMeans(self.mean, self.covariance.plus(covariance))

    def given(self, information: "Information") -> "ClassMeans":
        covariance = self.covariance.woodbury(information.precision).matrix
        surprise = information.info_vec - information.precision.times(self.mean)
        return ClassMeans(self.mean + covariance.times(surprise), covariance)


class Information(NamedTuple):
    """A likelihood of class means a in information form: exp(info_vecᵀa − aᵀ precision a / 2), up to a factor."""

    precision: LowRankMatrix
    info_vec: Tensor  # [..., features, classes]

    def through(self, covariance: LowRankMatrix) -> "Information":
        """The likelihood of the means one level up, with effects of this covariance integrated out."""
        return Integral.of(self, covariance).information

    def plus(self, other: "Information") -> "Information":
        return Information(self.precision.plus(other.precision), self.info_vec + other.info_vec)

    def summed(self) -> "Information":
        return Information(self.precision.summed(), self.info_vec.sum(0))


class Integral(NamedTuple):
    """A likelihood with one level's effects integrated out."""

    information: Information
    woodbury: Woodbury
    moved: Tensor  # the effects' covariance times the likelihood's `info_vec`

    @classmethod
    def of(cls, likelihood: Information, covariance: LowRankMatrix) -> "Integral":
        woodbury, moved = likelihood.precision.woodbury(covariance), covariance.times(likelihood.info_vec)
        info_vec = likelihood.info_vec - woodbury.matrix.times(moved)
        return cls(Information(woodbury.matrix, info_vec), woodbury, moved)

    def log_factor(self) -> Tensor:
        """The logarithm of the factor that `information` leaves out, summed over all dimensions."""
        return ((self.moved * self.information.info_vec).sum() - self.woodbury.log_det().sum()) / 2


class Cells(NamedTuple):
    """How each session's examples bear on its effects, given the subject's means."""

    spread: Tensor  # [..., sessions, classes, features]: a cell's count times the variance of its mean
    weight: Tensor  # the precision of that mean, were there no common effect
    info_vec: Tensor  # the mean times its weight
    common: Tensor  # [..., sessions, 1, features]: the posterior variance of the common effect

    @classmethod
    def of(cls, statistics: Statistics, variances: Variances) -> "Cells":
        count, prior = statistics.count.double()[..., None], variances.common[SESSION]
        spread = variances.noise + count * variances.own[SESSION]
        weight = count / spread
        return cls(spread, weight, statistics.total / spread, prior / (1 + prior * weight.sum(-2, keepdim=True)))

    def information(self) -> Information:
        """First as if a session had no common effect; the Sherman-Morrison formula then takes its part away."""
        taken, net = self.weight * self.common, self.info_vec.sum(-2, keepdim=True)
        factors = (factor.movedim(-1, -3).contiguous() for factor in (self.weight, -taken))
        precision = LowRankMatrix.of(self.weight.sum(-3).mT.contiguous(), *factors)
        return Information(precision, (self.info_vec - taken * net).sum(-3).mT.contiguous())


def information_of(statistics: Statistics, variances: Variances) -> Information:
    """The likelihood of a subject's class means, with their sessions' effects integrated out."""
    return Cells.of(statistics, variances).information()


def log_likelihood(statistics: Statistics, squares: Tensor, variances: Variances) -> Tensor:
    """The marginal likelihood of some subjects' examples, whose `squares` are summed by class.

    It is their density were all effects zero, times the factor that integrating out each kind of effect brings.
    """
    cells, noise = Cells.of(statistics, variances), variances.noise
    at_zero = -squares / noise - statistics.count.sum((0, 1))[:, None] * (2 * torch.pi * noise).log()
    own = statistics.total * cells.info_vec * (variances.own[SESSION] / noise) - (cells.spread / noise).log()
    net, weight = (column.sum(-2, keepdim=True) for column in (cells.info_vec, cells.weight))
    common = cells.common * net.square() - (variances.common[SESSION] * weight).log1p()
    subjects = Integral.of(cells.information(), variances.covariance(SUBJECT))
    everyone = Integral.of(subjects.information.summed(), variances.covariance(EVERYONE))
    return (at_zero.sum() + own.sum() + common.sum()) / 2 + subjects.log_factor() + everyone.log_factor()


def shared_means(people: list[Statistics], variances: Variances) -> ClassMeans:
    """The posterior of everyone's class means. People with as many sessions are taken together."""
    between, total = variances.covariance(SUBJECT), None
    for sessions, alike in groupby(sorted(people, key=lambda own: len(own.count)), lambda own: len(own.count)):
        group, step = [*alike], max(1, BLOCK // ((sessions + 1) * variances.noise.numel()))
        for start in range(0, len(group), step):
            found = information_of(Statistics.stacked(group[start : start + step]), variances).through(between).summed()
            total = found if total is None else total.plus(found)
    prior = ClassMeans.about_zero(variances.covariance(EVERYONE))
    return prior if total is None else prior.given(total)


def cavity(shared: ClassMeans, statistics: Statistics, variances: Variances) -> ClassMeans:
    """Everyone's class means without one subject's examples, which must not count twice in that subject's own."""
    if not len(statistics.count):
        return shared
    theirs = information_of(statistics, variances).through(variances.covariance(SUBJECT))
    diagonal, left, right = theirs.precision
    # Their low rank is negative, so it is taken out first: the diagonal alone would take too much on the way.
    shared = shared.given(theirs._replace(precision=LowRankMatrix(0 * diagonal, left, -right), info_vec=0 * diagonal))
    only_diagonal = LowRankMatrix(-diagonal, left[:, :0], right[:, :0])
    return shared.given(theirs._replace(precision=only_diagonal, info_vec=-theirs.info_vec))


def subject_means(shared: ClassMeans, statistics: Statistics, variances: Variances) -> ClassMeans:
    """The posterior of one subject's class means. `shared` has not seen their examples."""
    prior = shared.plus(variances.covariance(SUBJECT))
    return prior.given(information_of(statistics, variances)) if len(statistics.count) else prior


def session_means(subject: ClassMeans, sessions: Statistics, variances: Variances) -> tuple[Tensor, Tensor]:
    """The posterior mean and variance `[sessions, classes, features]` of some sessions' class means.

    `subject` has seen their examples, and a fresh session has none.
    """
    spread, weight, info_vec, common = Cells.of(sessions, variances)
    own, kept = variances.own[SESSION], variances.noise / spread  # the share of a cell's mean that is the subject's
    mean = subject.mean.T + common * (info_vec - weight * subject.mean.T).sum(-2, keepdim=True)
    taken = weight * common
    cross = subject.covariance.times_rows(taken.permute(2, 0, 1).contiguous()).permute(1, 2, 0)
    variance = subject.covariance.diag().T - 2 * cross + (cross * taken).sum(-2, keepdim=True) + common
    return kept * mean + own * info_vec, kept.square() * variance.clamp(min=0) + kept * own


def solve_cells(residuals: Tensor, count: Tensor, variances: Variances) -> Tensor:
    """K⁻¹ `residuals`, where K is the covariance of one subject's cell means and both are `[draws, *total.shape]`.

    Given the shared means, an effect's posterior mean is its variance times the sum of these over its cells.
    """
    blank = Statistics(count, torch.zeros_like(residuals[0]))
    _, weight, _, common = Cells.of(blank, variances)

    def within(v: Tensor) -> Tensor:
        return weight * v - weight * common * (weight * v).sum(-2, keepdim=True)

    covariance = variances.covariance(SUBJECT).woodbury(information_of(blank, variances).precision).matrix
    theirs = covariance.times_rows(within(residuals).sum(1).permute(2, 0, 1)).permute(1, 2, 0)
    return within(residuals - theirs[:, None])
