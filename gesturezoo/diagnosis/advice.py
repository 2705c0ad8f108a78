"""Which inference to use, and why, from a diagnosis's two tables."""

from collections.abc import Iterator

import pandas as pd

from gesturezoo.diagnosis.simulation import PREDICTIONS
from gesturezoo.inference.nuts.scheme import MOST_R_HAT

REFERENCE = "inference=nuts"
MOST_DISTANCE = 0.05  # in total variation: about twice the Monte Carlo error between two runs of a few hundred draws
MOST_NLL = 0.05  # above the best, where there is no reference: 5% of a label's probability
PERMUTED_R_HAT = 1.3  # above which the chains are in different modes, and not merely slow
MOST_WIDTH = 1.5  # the factor by which deviations may be too large or too small
MOST_MEAN_ERROR = 1.0  # in posterior deviations
LEAST_COVERAGE = 0.7  # of 90% intervals, which is about what deviations too small by that factor give


def agreed(by_quantity: pd.DataFrame, most: float = MOST_R_HAT) -> set[str]:
    """The quantities on which the reference's chains agree. Weights of hidden units permute, and seldom do."""
    reference = by_quantity[by_quantity["inference"] == REFERENCE]
    return set(reference.loc[reference["r_hat"] <= most, "quantity"])


def faults(row: pd.Series, by_quantity: pd.DataFrame, best_nll: float) -> list[str]:
    """What speaks against one row of the table. A site counts only where the reference shows it to be identified."""
    exact, own = agreed(by_quantity), by_quantity[by_quantity["inference"] == row["inference"]]
    identified = agreed(by_quantity, PERMUTED_R_HAT) | {PREDICTIONS}
    compared, simulated = (own[own["quantity"].isin(names)] for names in (exact, identified))
    found = [] if row["converged"] else ["has not converged"]
    if PREDICTIONS in exact and row["total_variation"] > MOST_DISTANCE:
        found.append(f"predicts {row['total_variation']:.2f} from NUTS in total variation")
    if PREDICTIONS not in exact and row["nll"] > best_nll + MOST_NLL:
        found.append(f"has a held-out NLL of {row['nll']:.3f}")
    failing = {
        "is too narrow in": compared[compared["sd_ratio"] < 1 / MOST_WIDTH],
        "is too wide in": compared[compared["sd_ratio"] > MOST_WIDTH],
        "misplaces": compared[compared["mean_error"] > MOST_MEAN_ERROR],
        "has intervals that miss the simulated truth of": simulated[simulated["coverage"] < LEAST_COVERAGE],
    }
    return found + [f"{fault} {', '.join(rows['quantity'])}" for fault, rows in failing.items() if len(rows)]


def ranked(table: pd.DataFrame, by_quantity: pd.DataFrame) -> pd.DataFrame:
    """With each row's faults, the best first: one without any, and then the nearest to NUTS, or else by NLL."""
    found = [faults(row, by_quantity, table["nll"].min()) for _, row in table.iterrows()]
    is_reference, has_reference = table["inference"] == REFERENCE, PREDICTIONS in agreed(by_quantity)
    # The reference costs most, so it comes after any approximation that will do, and before those that will not.
    order = pd.Series([2 * bool(own) for own in found]).mask(is_reference, 1 if has_reference else 3)
    keys = pd.DataFrame({"order": order, "distance": table["total_variation" if has_reference else "nll"]})
    table = table.assign(faults=["; ".join(own) for own in found])
    return table.loc[keys.sort_values(["order", "distance"]).index].reset_index(drop=True)


def sentences(table: pd.DataFrame, by_quantity: pd.DataFrame) -> Iterator[str]:
    """For a `ranked` table."""
    best, exact = table.iloc[0], agreed(by_quantity)
    if best["inference"] == REFERENCE:
        nearest = "".join(f" The nearest approximation is {name}." for name in table["inference"][1:2])
        yield f"Use {REFERENCE}, which takes {best['seconds']:.0f} s: no approximation is without a fault.{nearest}"
    elif PREDICTIONS in exact:
        seconds = table.set_index("inference").loc[REFERENCE, "seconds"]
        yield (
            f"Use {best['inference']}. Of those without a fault, its predictions are the nearest to NUTS's, at "
            f"{best['total_variation']:.3f} in total variation, and it takes {best['seconds']:.0f} s against "
            f"{seconds:.0f} s."
        )
    elif best["faults"]:
        yield f"None is without a fault. {best['inference']} predicts best, with a held-out NLL of {best['nll']:.3f}."
    else:
        yield f"Use {best['inference']}: of those without a fault, it has the lowest held-out NLL, {best['nll']:.3f}."
    for _, row in table[(table["faults"] != "") & (table["inference"] != REFERENCE)].iterrows():
        yield f"{row['inference']} {row['faults']}."
    if unmixed := sorted(set(by_quantity.loc[by_quantity["inference"] == REFERENCE, "quantity"]) - exact):
        yield (
            f"NUTS's chains disagree on {', '.join(unmixed)}, so nothing is compared with them. Unless they "
            "are of hidden units or states, which permute, raise task.nuts.warmup and task.nuts.samples."
        )
    if (table["kl_weight"] < 1).any():
        yield (
            "A kl_weight below 1 fits a tempered posterior, which is narrower than the model's own on purpose. "
            "inference.kl_weight=1 turns that off under svi."
        )
