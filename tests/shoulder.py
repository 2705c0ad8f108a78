"""A few of the bundled recordings, and a small model for them."""

import numpy as np

from gesturezoo import Classifier
from gesturezoo.data import store

SHOULDER = store.shoulder()
FEW, NEW = SHOULDER.take(np.flatnonzero(SHOULDER.subjects != "s01")[::5]), SHOULDER.take(SHOULDER.subjects == "s01")


def small(**settings):
    return Classifier(model="hridge", features={"name": "rocket", "size": 168}, **settings)
