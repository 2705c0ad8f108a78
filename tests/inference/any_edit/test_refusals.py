"""What no scheme, or no scheme for one family, can honour is refused among any other edits."""

import pytest

from gesturezoo.models.errors import ModelError
from tests import toys
from tests.inference.any_edit.grammar import DATA, FAULTS, FRAMES, chain, drawn, ridge, scheme, shared_site


@pytest.mark.parametrize("name", ["beam", "effects"])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_a_scheme_for_one_family_refuses_an_added_site_or_finds_its_mode(seed, name):
    edits = drawn(seed)
    family = toys.part("model", "ihcrf", max_states=3) if name == "beam" else toys.part("model", "hgauss")

    def model(batch):
        shared_site(edits["shared"], "added", (1, 2))
        family(batch)

    data = FRAMES if name == "beam" else toys.examples((9, 9, 9), features=4)
    if name == "beam" or edits["shared"] == "factor":
        with pytest.raises(ModelError, match=r"site '(added|on_shared)'"):
            scheme(name).fit(model, None, data)
    else:
        mode = {"normal": 0.0, "shifted": 1.5, "student": -1.0, "mixture": -0.65}[edits["shared"]]
        assert (scheme(name).fit(model, None, data).draws(1)["added"] - mode).abs().max() < 0.1


@pytest.mark.parametrize("name", ["svi", "nuts", "exact", "lbfgs"])
@pytest.mark.parametrize(("seed", "fault"), list(enumerate(FAULTS)))
def test_a_fault_is_refused_among_any_other_edits(seed, fault, name):
    edits = drawn(seed) | {"fault": fault} | ({"extra": "none"} if fault == "batch mean" else {})
    if name == "lbfgs" and fault == "index":
        pytest.skip("a pooled model has one subject")
    model, data = (chain(edits), FRAMES) if name == "lbfgs" else (ridge(edits), DATA)
    with pytest.raises(ModelError, match=f"'{FAULTS[fault]}'"):
        scheme(name).fit(model, toys.part("guide", "local_reparam"), data)
