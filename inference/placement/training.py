"""Bringing the training sessions into one placement, by aligning each to a density of the others."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gesturezoo.data.sensors.base import Symmetry
from gesturezoo.inference.placement.density import Density
from gesturezoo.inference.placement.descriptors import descriptors, scales
from gesturezoo.inference.placement.posterior import Belief, PlacementModel

FOLDS = 4  # of sessions, each of which is placed once more, by all the others


def fit(
    symmetry: Symmetry, moments: Tensor, y: Tensor, n_classes: int, group: np.ndarray, usual: float
) -> tuple[PlacementModel, list[Belief]]:
    """The device, and the placement of each `group`. `usual` is the prior that a session is as those of training."""
    candidates, n = symmetry.candidates, int(group.max()) + 1
    members = [torch.from_numpy(np.flatnonzero(group == index)) for index in range(n)]
    sizes, flat = scales(moments, candidates), torch.full((len(candidates),), 1 / len(candidates)).to(y.device)
    beliefs = [Belief(candidates[0], flat)] * n

    def model(among: np.ndarray, prior: Tensor) -> PlacementModel:
        x = torch.cat([descriptors(moments[members[g]], sizes, beliefs[g].matrix[None, None])[:, 0] for g in among])
        return PlacementModel(
            symmetry, Density.fit(x, y[torch.cat([members[g] for g in among])], n_classes, sizes), prior
        )

    def place(groups: np.ndarray, by: PlacementModel) -> None:
        for g in groups:
            beliefs[g] = by.infer(moments[members[g]], one_hot(y[members[g]], n_classes))

    def counts() -> Tensor:
        nearest = (torch.stack([belief.matrix for belief in beliefs]).flatten(1) @ candidates.flatten(1).T).argmax(1)
        return nearest.bincount(minlength=len(candidates))

    def prior() -> Tensor:
        return usual * (counts() + (torch.arange(len(flat)) == 0).to(flat)) / (n + 1) + (1 - usual) * flat

    # The session with most classes comes first, and each round doubles those that are placed.
    order, done = np.argsort([-len(y[rows].unique()) for rows in members], kind="stable"), 1
    while done < n:
        place(order[done : 2 * done], model(order[:done], prior()))
        done *= 2
    matrices = torch.stack([belief.matrix for belief in beliefs])
    flat_matrices = matrices.flatten(1)
    commonest = matrices[torch.cdist(flat_matrices, flat_matrices).sum(1).round(decimals=6).argmin()]  # their medoid
    beliefs = [belief._replace(matrix=commonest.T @ belief.matrix) for belief in beliefs]
    for held in (order[fold::FOLDS] for fold in range(min(FOLDS, n))):
        place(held, model(np.setdiff1d(order, held) if n > 2 else order, prior()))  # of two, each defines the usual
    return model(order, prior()), beliefs
