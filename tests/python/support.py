"""Steps that the tests of real models share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import httpx
import numpy as np
import pytest

from bench.engines import Workspace, check, reference
from bench.models import MODELS


@contextlib.contextmanager
def needs_hub() -> Iterator[None]:
    """Skips the test if a download fails. The Hugging Face libraries report that as one of these errors."""
    try:
        yield
    except (OSError, httpx.HTTPError) as error:
        pytest.skip(f"cannot get the model: {error}")


def assert_matches_reference(space: Workspace, name: str, path: Path) -> None:
    """Compares the artifact with ONNX Runtime, on inputs other than the one that the export traced."""
    session = reference(path, threads=2)
    for seed, threads in enumerate((1, 2), start=1):
        artifact, rng = space.load(threads), np.random.default_rng(seed)
        for _ in range(2):  # the second call finds the first one's values in the arena
            inputs = MODELS[name].inputs(rng)
            check(artifact(inputs), session(inputs))
