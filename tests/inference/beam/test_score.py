import numpy as np
from scipy.special import softmax

from gesturezoo.inference.beam.score import fit_temperature


def test_the_temperature_that_made_the_labels_is_recovered():
    rng = np.random.default_rng(0)
    log_z = 1000 + 10 * rng.standard_normal((5000, 3))
    y = rng.multinomial(1, softmax(0.2 * log_z, 1)).argmax(1)
    assert abs(fit_temperature(log_z, y).temperature - 0.2) < 0.02


def test_eight_faultless_labels_buy_odds_of_nine_to_one():
    temperature = fit_temperature(np.tile([50.0, 0.0], (8, 1)), np.zeros(8, int)).temperature
    assert abs(np.exp(50 * temperature) - 9) < 0.3
