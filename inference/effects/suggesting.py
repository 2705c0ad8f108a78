"""Which of a person's examples are worth labelling."""

from torch import Tensor
from torch.nn.functional import normalize

from gesturezoo.inference.effects.density import Density

SHORTLIST = 1024  # the examples of a pool that are weighed against each other
POWER = 0.5
LEAST = 0.01  # the doubt that any example has
COVERED = 0.02  # what a label is still worth in a class that has one


def choose(z: Tensor, probs: Tensor, density: Density, labels: Tensor, n: int) -> list[int]:
    """Prefer a doubtful example that is like other doubtful ones, in a class that has no label yet.

    Each pick counts as a label of its likely classes, and settles the doubt of the examples that are like it.
    """
    doubt, lacking = 1 - probs.square().sum(1) + LEAST, (labels == 0).double()
    short = (doubt * (probs @ lacking + COVERED)).argsort(descending=True, stable=True)[: max(SHORTLIST, n)]
    probs, doubt = probs[short], doubt[short]
    z = z[short] / (density.doubt + density.noise).mean(0).sqrt()
    z = normalize(z - z.mean(0))
    alike = (z @ z.T).relu_().square_()
    picks: list[int] = []
    for _ in range(n):
        worth = (doubt * (alike @ doubt)) ** POWER * (probs @ lacking + COVERED)
        worth[picks] = -1
        picks.append(int(worth.argmax()))
        doubt, lacking = doubt * (1 - alike[picks[-1]]).relu(), lacking * (1 - probs[picks[-1]])
    return short[picks].tolist()
