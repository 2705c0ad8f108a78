import numpy as np
from scipy.special import softmax

from gesturezoo.inference.beam.form import ANY_TEMPERATURE
from gesturezoo.inference.beam.paths import Data
from gesturezoo.inference.beam.search import cluster, held_out_score, merge, single_out, split


def test_a_merge_joins_twins_and_a_split_parts_clusters():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    f = 10 * truth[:, None] + rng.random((200, 3))
    data = Data(f, np.array([200]), np.array([0]), np.array([0]), n_classes=2)
    for _ in range(10):
        merged = merge(rng, data, np.arange(200) % 4, 1)
        assert merged.max() == 2
        assert len(set(zip(merged, truth, strict=True))) == 3
        assert split(rng, data, np.zeros(200, int), 1).tolist() in (truth.tolist(), (1 - truth).tolist())


def test_there_are_no_more_clusters_than_distinct_frames():
    assert cluster(np.random.default_rng(0), np.tile([[0.0], [1.0]], (10, 1)), 50).max() == 1


def test_a_class_is_singled_out_of_the_state_that_it_shares():
    rng = np.random.default_rng(0)
    data = Data(rng.random((8, 2)), np.array([4, 4]), np.array([0, 1]), np.zeros(2, int), n_classes=2)
    moved = {tuple(single_out(rng, data, np.array([0, 0, 1, 1, 1, 1, 2, 2]), 1)) for _ in range(20)}
    assert moved == {(0, 0, 3, 3, 1, 1, 2, 2), (0, 0, 1, 1, 3, 3, 2, 2)}


def test_the_temperature_that_made_the_labels_is_recovered():
    rng = np.random.default_rng(0)
    log_z = 1000 + 10 * rng.standard_normal((5000, 3))
    y = rng.multinomial(1, softmax(0.2 * log_z, 1)).argmax(1)
    assert abs(held_out_score(log_z, y, ANY_TEMPERATURE).temperature - 0.2) < 0.02


def test_eight_faultless_labels_buy_odds_of_nine_to_one():
    temperature = held_out_score(np.tile([50.0, 0.0], (8, 1)), np.zeros(8, int), ANY_TEMPERATURE).temperature
    assert abs(np.exp(50 * temperature) - 9) < 0.3
