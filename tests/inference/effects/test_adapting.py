"""What the default promises, on invented features in which people differ by more than the classes do."""

import pytest
import torch

from gesturezoo.inference.base import UNLABELLED, Support, Who
from gesturezoo.inference.effects.pool import expected_shares
from gesturezoo.models.batch import Examples
from tests import toys

MEANS = torch.randn(5, 12, generator=torch.Generator().manual_seed(0))
NEW = Who(8, 0)


def person(each=10, classes=4, shift=None):
    y = torch.arange(classes).repeat(each)
    shift = 1.5 * torch.randn(12) if shift is None else shift
    return (MEANS + shift + 0.2 * torch.randn(5, 12))[y] + 0.5 * torch.randn(len(y), 12), y


def fit(examples):
    return toys.part("inference", "effects", components=12).fit(toys.part("model", "hgauss"), None, examples)


def training(sessions=lambda y: 0 * y):
    x, y = map(torch.cat, zip(*(person() for _ in range(8)), strict=True))
    return Examples(x, y, torch.arange(8).repeat_interleave(40), 8, 4, sessions(y))


@pytest.fixture(scope="module")
def fitted():
    torch.manual_seed(0)
    return fit(training())


def wrong(posterior, x, y, who=NEW):
    return float((posterior.predict(x, who).mean(0).argmax(1) != y).float().mean())


def errors(fitted, choose):
    """Before and after each of some new people gives what `choose` takes of a pool."""
    found = []
    for _ in range(20):
        x, y = person(20)
        after = fitted.personalize(toys.support(*choose(x[:40], y[:40])), NEW)
        found.append([wrong(posterior, x[40:], y[40:]) for posterior in (fitted, after)])
    return torch.tensor(found).mean(0)


@pytest.mark.parametrize(
    ("choose", "most"),
    [
        (lambda x, y: (x[y == 0], y[y == 0]), 0.2),
        (lambda x, y: (x, 0 * y + UNLABELLED), 0.3),
        (lambda x, y: (x[y < 2], 0 * y[y < 2] + UNLABELLED), 1.0),
        (lambda x, y: (x, y.where(torch.arange(40) < 1, UNLABELLED)), 0.2),
    ],
    ids=["one class", "unlabelled", "two classes unlabelled", "a mix"],
)
def test_any_calibration_helps_all_classes(fitted, choose, most):
    before, after = errors(fitted, choose)
    assert before > 0.05
    assert after < most * before


def test_class_shares_are_the_dirichlets():
    probs = torch.eye(3).double()[[0, 0, 0, 1]]
    torch.testing.assert_close(expected_shares(probs, torch.tensor([2.0]).double())[0], probs.new_tensor([4, 3, 2]) / 9)
    either = torch.tensor([0.1, 100.0]).double()
    assert expected_shares(probs[[0] * 9], either)[0, 0] > 0.95


def test_a_class_is_added_for_its_teacher_and_for_others(fitted):
    x, y = person(20, classes=5, shift=torch.zeros(12))
    grown = fitted.add_class(toys.support(x[y == 4][:3], y[y == 4][:3]), NEW)
    assert wrong(grown, x[20:], y[20:]) < 0.05
    for posterior, who in ((grown, Who()), (grown.forget(8), NEW)):
        assert wrong(posterior, x[y == 4], y[y == 4], who) < 0.2
    torch.testing.assert_close(grown.density(Who(2)).mean[:4], fitted.density(Who(2)).mean)
    again = type(grown).restore(grown.state())
    assert all(torch.equal(again.predict(x, who), grown.predict(x, who)) for who in (NEW, Who(0), Who()))
    assert grown.draws(3)["style"].shape == (1, 3, 9, 5, 16)


def test_everyone_else_stays_bit_identical(fitted):
    x, y = person()
    first = fitted.personalize(toys.support(x, y), NEW)
    changed = first.personalize(toys.support(x + 1, y.where(y > 0, UNLABELLED)), Who(3))
    forgot = changed.forget(3)
    for subject in (None, 0, 7, 8):
        expected = first.predict(x, Who(subject))
        assert torch.equal(changed.predict(x, Who(subject)), expected)
        assert torch.equal(forgot.predict(x, Who(subject and subject - 1)), expected)
    assert not torch.equal(changed.predict(x, Who(3)), first.predict(x, Who(3)))


def test_a_session_is_learned_apart_from_the_others(fitted):
    (x, y), (later, _) = person(), person()
    both = fitted.personalize(Support(torch.cat([x, later]), y.repeat(2), torch.arange(80) // 40), NEW)
    distance = [both.density(Who(8, s)).fit(both.inputs(later)).distance.sum(2).amin(1).mean() for s in (1, None, 0)]
    assert distance == sorted(distance)


def test_a_session_of_one_class_does_not_give_it_away():
    fitted, (x, y) = fit(training(sessions=lambda y: y)), person()
    mine = fitted.personalize(Support(x[y == 0], y[y == 0], y[y == 0]), NEW)
    for subject, session in ((0, 0), (0, 3), (8, 0)):
        assert torch.equal(mine.predict(x, Who(subject, session)), mine.predict(x, Who(subject, None)))


def test_suggestions_cover_the_classes_that_have_no_label(fitted):
    covered = 0
    for _ in range(10):
        x, y = person()
        mine = fitted.personalize(toys.support(x[:2], y[:2]), NEW)
        covered += len(set(y[4:][mine.suggest(x[4:], 2, NEW)].tolist()) & {2, 3})
    assert covered >= 16  # of 20, where chance gives 9
