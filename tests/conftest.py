import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from phspd.cli.app import main

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has the test data and the system packages, so a skip there hides a test."""
    report = yield
    if report.skipped and os.environ.get("CI") and "needs a GPU" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    """Other people's recordings, which are kept beside the checkout and never in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the test data is not in ../shared/data")
    return SHARED_DATA


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `phspd` in this process. An exception that would be a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
