"""Chooses between the quick and the full set of models, and makes a skip a failure in CI."""

import os
import shutil
from collections.abc import Generator

import pytest

from bench.engines import MODELC


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--all-models", action="store_true", help="also run the tests marked all_models")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--all-models"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("all_models")])
        items[:] = [item for item in items if not item.get_closest_marker("all_models")]


def pytest_runtest_setup() -> None:
    if not MODELC.exists():
        pytest.skip("bin/modelc is not built: run `make`")
    if not shutil.which("cc"):
        pytest.skip("cc is not on PATH")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"{report.longrepr} (with CI=true, no test is skipped)"
    return report
