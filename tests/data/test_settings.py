from typing import Literal

import numpy as np
import pytest

from gesturezoo.data.settings import Count, Fraction, Positive, UsageError, require


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        (0, Count, "n must be greater than or equal to 1, not 0"),
        (True, Count, "n must be a valid integer, not True"),
        (2.0, Count | None, "n must be a valid integer, not 2.0"),
        ("1", Positive, "n must be a valid number, not '1'"),
        (float("inf"), Positive, "n must be a finite number, not inf"),
        (float("nan"), Fraction, "not nan"),
        ("some", Count | Literal["all"], "n must be a valid integer or be 'all', not 'some'"),
    ],
)
def test_a_refusal_names_the_key_and_what_it_must_be(value, kind, message):
    with pytest.raises(UsageError, match=message):
        require("n", value, kind)


def test_numpy_numbers_and_whole_floats_pass():
    for value, kind in [(np.int64(3), Count), (np.float32(0.5), Fraction), (1, Positive), (None, Count | None)]:
        assert require("n", value, kind) is None
