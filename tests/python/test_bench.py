"""The comparison that every model test relies on rejects wrong outputs."""

import numpy as np
import pytest

from bench.engines import check
from bench.models import Arrays

WANT: Arrays = {"y": np.array([3, 4], np.float32)}


def test_check_measures_relative_error() -> None:
    assert check({"y": np.array([3, 4 + 2**-12], np.float32)}, WANT) == pytest.approx(2**-12 / 5)


@pytest.mark.parametrize(
    "got",
    [
        {"y": np.array([3, 4.001], np.float32)},
        {"y": np.array([3, np.nan], np.float32)},
        {"y": np.array([[3, 4]], np.float32)},
        {"y": np.array([3, 4], np.float64)},
        {},
    ],
    ids=["value", "nan", "shape", "type", "missing"],
)
def test_check_rejects(got: Arrays) -> None:
    with pytest.raises(AssertionError, match="ONNX Runtime's"):
        check(got, WANT)
