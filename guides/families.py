"""What guides can learn from a prior: its location, its scale and a typical value."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal, biject_to, constraints, transform_to
from torch.utils.weak import WeakTensorKeyDictionary

from gesturezoo.models.structure import Site, unwrap

# Pyro's and torch's class of each location-scale family, and the latter for both.
_LOCATION_SCALE = {
    getattr(library, name): getattr(torch.distributions, name)
    for library in (dist, torch.distributions)
    for name in ("Normal", "StudentT", "Laplace", "Cauchy")
}
# A guide's draw passes through the model function, which takes plain tensors, and comes back as a prior's location.
# This has the guide's mean for each draw that is still alive.
_MEANS = WeakTensorKeyDictionary()
_STARTS: WeakKeyDictionary = WeakKeyDictionary()  # where a search starts, for the priors of sites that were given one
MEAN_OF, MEDIAN_OF = 32, 255  # draws, where there is no formula; a typical value need only be rough
LEAST_WEIGHT = 1e-6
FULL_SIZE = 1e5  # values of one subject, from which their learning rate is not raised
MOST_MULTIPLIER = 3.0  # of that rate; the rule below would give the smallest models a hundred times it
# Torch gives a mixture a support of its own, but no map onto it, which every guide and sampler needs.
_MIXTURE = constraints.MixtureSameFamilyConstraint
biject_to.register(_MIXTURE, lambda mixture: biject_to(mixture.base_constraint))
transform_to.register(_MIXTURE, lambda mixture: transform_to(mixture.base_constraint))


def stock_family(prior: Distribution) -> type | None:
    """Torch's class for a location-scale prior whose density is exactly that class's. Every fast path asks this.

    A subclass, of the family or of `Independent`, may have changed the density, and so may an instance.
    """
    while type(prior) in (dist.Independent, Independent) and "log_prob" not in vars(prior):
        prior = prior.base_dist  # type: ignore[attr-defined]
    return None if "log_prob" in vars(prior) else _LOCATION_SCALE.get(type(prior))


def is_normal(prior: Distribution) -> bool:
    return stock_family(prior) is Normal


def location_scale(prior: Distribution) -> tuple[Tensor, Tensor] | None:
    """The location and scale of a `stock_family`. One that is a broadcast number comes back as that number."""
    base = unwrap(prior)
    return (_unexpanded(base.loc), _unexpanded(base.scale)) if stock_family(prior) else None


def _unexpanded(tensor: Tensor) -> Tensor:
    # The gradient of `expand` costs two passes over a whole weight matrix, so this goes back to what was expanded.
    origin = tensor._base
    if origin is None or origin.requires_grad != tensor.requires_grad:
        return tensor
    if origin.numel() == 1:
        return origin.reshape(())
    same = origin.numel() == tensor.numel() and origin.is_contiguous() and tensor.is_contiguous()
    return origin.view(tensor.shape) if same else tensor


def drawn_around(mean: Tensor, value: Tensor) -> Tensor:
    """Return a guide's draw `value`, having noted its mean for `centre`."""
    _MEANS[value] = mean
    return value


def origin(loc: Tensor) -> Tensor | None:
    """The tensor that `loc` is, or is an untouched view of."""
    base = loc if loc._base is None else loc._base
    return base if loc.is_contiguous() and base.numel() == loc.numel() else None


def noted(prior: Distribution, notes: WeakTensorKeyDictionary) -> Any:
    """What `notes` has for the tensor that is the prior's untouched location, or None."""
    parts = location_scale(prior)
    source = parts and origin(parts[0])
    return None if source is None else notes.get(source)


def centre(prior: Distribution) -> Tensor | None:
    """The mean of the prior's location, if that location is a guide's untouched draw, as W0 is for Wg."""
    parts, mean = location_scale(prior), noted(prior, _MEANS)
    return None if parts is None or mean is None else mean.reshape(parts[0].shape)


def standardised(prior: Distribution, scale: Tensor | float = 1.0) -> Any:
    """The non-centred form: a location-scale prior moved to location 0 and `scale`. Any other stays."""
    if location_scale(prior) is None:
        return prior
    base = unwrap(prior)
    shape = {name: getattr(base, name) for name in base.arg_constraints if name not in ("loc", "scale")}
    zero = base.loc.new_zeros(())
    family = getattr(dist, type(base).__name__)
    return family(loc=zero, scale=zero + scale, **shape).expand(base.batch_shape).to_event(len(prior.event_shape))


def unstandardised(prior: Distribution, z: Tensor) -> Tensor:
    """The value that stands to `prior` as `z` does to `standardised(prior)`."""
    parts = location_scale(prior)
    return z if parts is None else torch.addcmul(parts[0], parts[1], z)


def support(prior: Distribution) -> Any:
    """The prior's support, without what `to_event` or a mixture adds."""
    constraint: Any = prior.support
    while isinstance(constraint, constraints.independent | _MIXTURE):
        constraint = constraint.base_constraint
    return constraint


def free_shape(prior: Distribution) -> Any:
    """That of a value in unconstrained space. Torch's `inverse_shape` imports sympy, which takes half a second."""
    shape = prior.batch_shape + prior.event_shape
    return shape if support(prior).event_dim == 0 else biject_to(prior.support).inverse_shape(shape)


def is_positive(prior: Distribution) -> bool:
    """Whether the site is a scale, as γ is."""
    return isinstance(support(prior), constraints.greater_than | constraints.greater_than_eq)


def component(prior: Distribution, index: int) -> Distribution:
    """A mixture with all its weight on one component, counted round."""
    mixture = unwrap(prior)
    logits = torch.full_like(mixture.mixture_distribution.logits, -1e30)
    logits[..., index % logits.shape[-1]] = 0
    only = dist.MixtureSameFamily(dist.Categorical(logits=logits), mixture.component_distribution)
    return only.to_event(len(prior.event_shape) - len(mixture.event_shape))


def start_at(prior: Distribution, value: Tensor) -> None:
    """Make `value` the typical one of this very prior. Guides and samplers start there."""
    _STARTS[prior] = value


def typical(prior: Distribution) -> Tensor:
    """The median, or the mean of a mixture or of values that are constrained jointly."""
    base = unwrap(prior)
    if prior in _STARTS:
        return _STARTS[prior]
    if location_scale(prior) is not None:
        return base.loc
    if isinstance(base, torch.distributions.MixtureSameFamily):
        weights = base.mixture_distribution.probs[(..., *[None] * len(base.event_shape))]
        return (weights * typical(base.component_distribution)).sum(-1 - len(base.event_shape))
    if isinstance(base, dist.ImproperUniform):
        return biject_to(prior.support)(torch.zeros(biject_to(prior.support).inverse_shape(base.shape())))
    if support(prior) is constraints.simplex:  # no weight starts so near 0 that the others' sum could not show it
        with suppress(NotImplementedError):
            return torch.nn.functional.normalize(base.mean + LEAST_WEIGHT, 1, -1)
    if support(prior).event_dim:
        return prior.sample((MEAN_OF,)).mean(0)
    try:
        return base.icdf(torch.full_like(base.sample(), 0.5))
    except NotImplementedError:
        return prior.sample((MEDIAN_OF,)).median(0).values


def step_size(site: Site, prior: Distribution, most: float | None = None) -> float:
    """The scale on which a site's values start and move: the prior's, but for a weight matrix at most `most`.

    That is 1/√inputs unless it is given.
    """
    parts = location_scale(prior)
    scale = 1.0 if parts is None else float(parts[1].mean())
    return min(scale, most or site.shape[-2] ** -0.5) if len(prior.event_shape) >= 2 else scale


def rate_multiplier(sites: Iterable[Site]) -> float:
    """How much faster than `step_size` a subject's values move.

    A subject gets few steps. Adam moves every value alike, so in a small network each must go further to change the
    outputs as much.
    """
    size = sum(site.shape.numel() for site in sites if site.local)
    return min(max((FULL_SIZE / size) ** 0.5, 1.0), MOST_MULTIPLIER) if size else 1.0
