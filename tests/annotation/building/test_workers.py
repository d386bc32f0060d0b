import subprocess
import sys
from collections import Counter

from filelock import FileLock

from phspd.annotation.building.settings import Compute
from phspd.annotation.building.workers import ATTEMPTS, open_workers
from tests.annotation.building.toy_jobs import misbehave


def test_a_dying_or_failing_job_costs_no_other(tmp_path):
    kinds = ["dies once", "first", "always dies", "bad input", "bug", "last"]
    log = tmp_path / "log"
    with open_workers(Compute(workers=2)) as workers:
        results = {job[0]: r for job, r in workers.run(misbehave, [(k, log) for k in kinds])}
    assert [results[k] for k in ("dies once", "first", "last")] == ["DIES ONCE", "FIRST", "LAST"]
    assert "killed" in results["always dies"].message
    assert (results["bad input"].message, results["bad input"].trace) == ("Check it.", "")
    assert "1 / 0" in results["bug"].trace
    started = Counter(log.read_text().splitlines())
    assert started == dict.fromkeys(kinds, 1) | {"dies once": 2, "always dies": ATTEMPTS}


def test_workers_end_with_a_killed_build(tmp_path, request):
    script = (
        "import sys\n"
        "from phspd.annotation.building.workers import Compute, open_workers\n"
        "from tests.annotation.building.toy_jobs import hold_lock\n"
        "with open_workers(Compute(workers=1)) as workers:\n"
        "    list(workers.run(hold_lock, sys.argv[1:]))\n"
    )
    command = [sys.executable, "-c", script, str(tmp_path / "lock")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath) as build:
        assert build.stdout.readline().strip() == b"held"
        build.kill()
    with FileLock(tmp_path / "lock", timeout=60) as lock:
        assert lock.is_locked
