import numpy as np

from gesturezoo.inference.beam.paths import Data
from gesturezoo.inference.beam.search import cluster, merge, split


def test_a_merge_joins_twins_and_a_split_parts_clusters():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    f = 10 * truth[:, None] + rng.random((200, 3))
    data = Data(f, np.array([200]), np.array([0]), np.array([0]), n_classes=2)
    for _ in range(10):
        merged = merge(rng, data, np.arange(200) % 4, 1)
        assert merged.max() == 2
        assert len(set(zip(merged, truth, strict=True))) == 3
        assert split(rng, f, np.zeros(200, int), 1).tolist() in (truth.tolist(), (1 - truth).tolist())


def test_there_are_no_more_clusters_than_distinct_frames():
    assert cluster(np.random.default_rng(0), np.tile([[0.0], [1.0]], (10, 1)), 50).max() == 1
