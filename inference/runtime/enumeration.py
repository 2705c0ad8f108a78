"""Sum over an unknown label, in a model of the features: each such example is run once for every class."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gesturezoo.inference.runtime.run import PER_EXAMPLE, Run, is_factor, level
from gesturezoo.inference.terms import ClassTerms
from gesturezoo.models.batch import LABEL, UNLABELLED, Batch
from gesturezoo.models.structure import unwrap


@dataclass(frozen=True)
class Enumerated(Batch):
    """One subject's labelled examples, and then each unlabelled one under every class in turn."""

    n_labelled: int = 0


def enumerated(batch: Batch) -> Batch:
    """A batch of one row, with any UNLABELLED examples expanded."""
    if batch.y is None or not (unknown := batch.y[0] == UNLABELLED).any():
        return batch
    labelled, unlabelled = (~unknown).nonzero()[:, 0], unknown.nonzero()[:, 0]
    rows = torch.cat([labelled, unlabelled.repeat_interleave(batch.n_classes)])
    classes = torch.arange(batch.n_classes, device=rows.device).repeat(len(unlabelled))
    y = torch.cat([batch.y[0, labelled], classes])[None]
    expanded = replace(batch, x=batch.x[:, rows], y=y, mask=batch.mask[:, rows], session=batch.session[:, rows])
    return Enumerated(**vars(expanded), n_labelled=len(labelled))


def log_likelihood(run: Run) -> Tensor:
    """The log density of all that is observed in the plate of examples, with unknown labels summed out."""
    terms = [run.log_density(name) for name in observed_per_example(run)]
    if not isinstance(run.batch, Enumerated):
        return torch.stack([term.sum() for term in terms]).sum()
    joint, n_labelled = torch.stack([term.flatten() for term in terms]).sum(0), run.batch.n_labelled
    return joint[:n_labelled].sum() + joint[n_labelled:].view(-1, run.batch.n_classes).logsumexp(1).sum()


def class_terms(runs: Iterable[Run], n_scores: int, new_subject: bool, new_session: bool) -> ClassTerms:
    """From a run for each posterior draw, on examples that are all unlabelled.

    Draws do not say how much labels could remove of the variance: it counts as all for a new subject, or else none.
    """
    terms = ClassTerms.joined([_of_one_draw(run, n_scores) for run in runs])
    epistemic = new_subject * terms.size.expand(terms.label.shape[-1], -1)
    return terms._replace(epistemic=epistemic, novelty=new_session * terms.novelty)


def _of_one_draw(run: Run, n_scores: int) -> ClassTerms:
    """In blocks where one site gives each feature of `batch.x` a density of its own, and otherwise as a whole."""
    batch, names = run.batch, [name for name in observed_per_example(run) if name != LABEL]

    def by_class(values: Tensor) -> Tensor:
        return values.reshape(1, -1, batch.n_classes, *values.shape[2:]).double()

    log_density = sum(by_class(torch.atleast_2d(run.log_density(name))) for name in names)
    whole = ClassTerms.of_densities(by_class(torch.atleast_2d(run.log_density(LABEL))), torch.as_tensor(log_density))
    site, elementwise = run.sites[names[0]], unwrap(run.sites[names[0]]["fn"])
    if len(names) > 1 or site["value"] is not batch.x or elementwise.event_shape or not hasattr(elementwise, "loc"):
        return whole
    loc = elementwise.loc.expand_as(batch.x)
    at_loc, at_x = (by_class(elementwise.log_prob(value)) for value in (loc, batch.x))
    if not torch.allclose(at_x.sum(-1), whole.log_density(), rtol=1e-4):  # the site is scaled or masked
        return whole
    sizes = [n_scores, batch.n_features - n_scores] if n_scores else [batch.n_features]
    at_loc, at_x = (torch.stack([block.sum(-1) for block in each.split(sizes, -1)], -1) for each in (at_loc, at_x))
    return whole._replace(
        distance=2 * (at_loc - at_x),
        log_det=-2 * at_loc,
        size=at_x.new_tensor(sizes),
        scores=by_class(batch.x)[0, :, 0, :n_scores],
        score_means=by_class(loc)[0, 0, :, :n_scores],
    )


def observed_per_example(run: Run) -> list[str]:
    """The names of the label's site, and of the others in the plate of examples that add to the likelihood."""
    per_example = {name: site for name, site in run.sites.items() if level(site) == PER_EXAMPLE}
    return [name for name, site in per_example.items() if name == LABEL or is_factor(site)]
