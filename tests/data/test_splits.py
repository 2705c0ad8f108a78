from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gesturezoo.data import store
from gesturezoo.data.errors import DataError
from gesturezoo.data.splits import SPLITS, divide
from gesturezoo.data.windows import cut


def halves(recordings, split, share=0.5, per_class=None, seed=0):
    sides = divide(recordings, np.arange(len(recordings)), split, np.random.default_rng(seed), share, per_class)
    return [side.tolist() for side in sides]


def test_earlier_takes_the_start_of_every_session(made):
    recordings = made(["a"] * 12, ["1"] * 8 + ["2"] * 4)
    assert halves(recordings, "earlier") == [[0, 1, 2, 3, 8, 9], [4, 5, 6, 7, 10, 11]]
    assert halves(recordings, "earlier", per_class=3) == [[0, 1, 8], [2, 3, 4, 5, 6, 7, 9, 10, 11]]


def test_earlier_with_one_sequence_of_a_class_in_each_session(made):
    assert halves(made(list("abababab"), list("11223344")), "earlier") == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    "rows",
    [
        "c,30,a,1\nc,31,a,2\nb,40,a,1\nb,41,a,3\nd,10,a,4\nd,11,a,1\nx,20,a,5\nx,21,a,1\n",
        "10,0,a,1\n10,1,a,2\n11,0,a,1\n11,1,a,3\n2,0,a,4\n2,1,a,1\n9,0,a,5\n9,1,a,1\n",
    ],
)
def test_earlier_follows_time_or_numbers_rather_than_rows(table, rows):
    assert halves(table("sequence,time,label,x\n" + rows), "earlier") == [[2, 3], [0, 1]]


def test_a_lone_example_is_tested_and_unlabelled_ones_are_left_out(made):
    assert halves(made(["a", "", "b", "b"]), "earlier") == [[2], [0, 3]]


@pytest.mark.parametrize(("sessions", "cause"), [("1111", "only one session"), ("1122", "a class that no other has")])
def test_session_is_refused_with_the_cause(made, sessions, cause):
    with pytest.raises(DataError, match=f"subject ann.*{cause}"):
        halves(made(list("aabb"), list(sessions)), "session")


@pytest.mark.parametrize("split", SPLITS)
def test_each_class_of_the_bundled_set_is_on_both_sides(split):
    shoulder = store.shoulder()
    labelable, test = divide(
        shoulder, np.flatnonzero(shoulder.subjects == "s03"), split, np.random.default_rng(0), 0.5, 3
    )
    assert set(shoulder.subjects[[*labelable, *test]]) == {"s03"}
    assert Counter(shoulder.labels[labelable]) == dict.fromkeys(shoulder.labels[test], 3)


@pytest.mark.parametrize("split", SPLITS)
def test_no_frame_is_on_both_sides_and_every_class_is_tested(made, split):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        marks = np.repeat(rng.choice(list("abc"), 10), 20).astype(object)
        whole = made([""] * 3, list("123"), frames=200)
        window, share, most = int(rng.integers(2, 20)), rng.uniform(0.1, 0.9), [None, 1, 5][seed % 3]
        recordings = cut(whole, window, int(rng.integers(1, window + 2)), [marks] * 3)
        labelable, test = halves(recordings, split, share, most, seed)
        frames = [{value for row in side for value in recordings.sequences[row][:, 0]} for side in (labelable, test)]
        assert frames[0] and not frames[0] & frames[1]
        assert set(recordings.labels[test]) == set(recordings.labels) - {""}
        assert most is None or max(Counter(recordings.labels[labelable]).values()) <= most
        assert split != "session" or not set(recordings.sessions[labelable]) & set(recordings.sessions[test])


def test_random_keeps_most_of_heavily_overlapping_windows(made):
    recordings = cut(made(["a", "b"], frames=2000), 50, 2, None)
    draws = [halves(recordings, "random", seed=seed) for seed in range(3)]
    for labelable, test in draws:
        assert len(labelable) == pytest.approx(len(recordings) / 2, rel=0.1)
        assert len(test) > len(recordings) / 4
    assert draws[0] != draws[1]


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("per_class", [None, 2])
def test_copies_are_never_on_both_sides(made, split, per_class):
    distinct = made(list("ab") * 12, list("123") * 8)
    recordings = replace(distinct, sequences=[distinct.sequences[row % 16] for row in range(24)])
    for seed in range(5):
        labelable, test = halves(recordings, split, 0.5, per_class, seed)
        assert labelable and set(recordings.labels[test]) == {"a", "b"}
        assert not {row % 16 for row in labelable} & {row % 16 for row in test}
