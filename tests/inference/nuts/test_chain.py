"""Pyro has no public way to save a NUTS kernel, so `NUTSChain` reads its private attributes."""

from gesturezoo.inference.nuts.chain import NUTSChain
from gesturezoo.inference.runtime.program import Program
from tests import toys

MOVED = "Pyro's NUTS has changed its private state; update inference/nuts/chain.py, which alone uses it"


def chain():
    examples = toys.examples()
    return NUTSChain(Program.of(toys.HBMR, examples), examples.batch(), {}, warmup=20, seed=0, max_tree_depth=1)


def numbers(owners):
    return {
        (key, name): value
        for key, one in owners.items()
        for name, value in vars(one).items()
        if type(value) in (int, float)
    }


def test_the_attributes_that_a_chain_saves_are_where_it_looks():
    try:
        state = chain().state()
    except AttributeError as error:
        raise AssertionError(MOVED) from error
    assert state["adapted/kernel/_t"] == 0 and state["inverse_mass"].shape == (39,), MOVED


def test_every_number_that_adaptation_moves_is_saved():
    first, second = chain(), chain()
    for _ in range(9):
        first.step()
    second.load(first.state())
    owners = [{key.partition("/")[0]: owner for key, owner, _ in one._adapted()} for one in (first, second)]
    saved, restored = map(numbers, owners)
    derived = {("step_size", "_x_t")}  # set from the others before it is read
    assert {key for key in saved if saved[key] != restored.get(key)} <= derived, MOVED
