import csv
import json
import re
import shutil

import numpy as np
import pytest

from phspd.benchmark.leaderboard.publishing import write_leaderboard
from phspd.benchmark.result import write_result
from phspd.benchmark.scoring.score import score_submission
from tests.benchmark.micro import micro_dataset
from tests.benchmark.submissions import true_table, write_by_hand

AWKWARD = r"=A1 <img src=x> a|b_c & \input{x} 50% β±"
# A wrist's error in each take. Takes differ far more than the first two methods, but always alike.
TAKES = np.array([1, 3, 5, 2, 4, 6]) / 10
METHODS = {
    AWKWARD: TAKES,
    "steadily worse": TAKES + 0.02 + np.arange(6) / 1000,
    "erratic": TAKES[::-1] + 0.04,
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for number, (method, errors) in enumerate(METHODS.items()):
        table = true_table()
        table["joints"][:, 20, 0] += errors.repeat(2)
        submission = write_by_hand(folder / f"submission{number}", table, method=method)
        write_result(folder / f"{number}.json", score_submission(micro_dataset(), submission))
    elsewhere = json.loads((folder / "0.json").read_bytes()) | {"method": "elsewhere"}
    elsewhere["tasks"]["pose"]["data"] = "other frames"
    (folder / "elsewhere.JSON").write_text("\ufeff" + json.dumps(elsewhere), encoding="utf-8")
    return folder


def test_only_the_same_data_is_ranked_and_significance_is_paired(results, tmp_path):
    ranked, apart = write_leaderboard([results], tmp_path)
    assert [(e.label, e.rank, e.beats) for e in ranked.entries] == [
        (AWKWARD, 1, [2]),
        ("steadily worse", 2, []),
        ("erratic", 3, []),
    ]
    assert [entry.label for entry in apart.entries] == ["elsewhere"]


def test_equal_results_share_a_rank_and_are_told_apart_by_file(results, tmp_path):
    twin = shutil.copy(results / "2.json", tmp_path / "twin.json")
    (board,) = write_leaderboard([results / "2.json", twin, twin], tmp_path / "out")
    entries = [(entry.label, entry.rank, entry.beats) for entry in board.entries]
    assert entries == [("erratic (2)", 1, []), ("erratic (twin)", 1, [])]


def test_every_format_keeps_names_as_text_and_the_paper_apart(cli, results, tmp_path):
    for _ in range(2):
        assert "steadily worse" in cli("leaderboard", results, "--out", tmp_path).out
    files = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    first = next(csv.DictReader(files["leaderboard.csv"].splitlines()))
    assert first["method"] == f"'{AWKWARD}"
    assert float(first["pel_mpjpe_mm"]) == pytest.approx(1000 * TAKES.mean() / 24, abs=1e-3)
    assert r"\<img src=x\> a\|b\_c" in files["leaderboard.md"]
    assert (
        r"a\textbar{}b\_c \& \textbackslash{}input\{x\} 50\% $\beta$$\pm$"
        in files["leaderboard.tex"]
    )
    assert files["leaderboard.tex"].isascii()
    assert "<img src=x" not in files["index.html"]
    for name in ("leaderboard.md", "leaderboard.tex", "index.html"):
        ours, _, theirs = files[name].rpartition("Reported by the authors of HumanSfP")
        assert "21.36" not in ours
        assert re.findall(r"Table (\w+):", theirs) == ["II", "III", "IV", "V", "VI", "VII"]
    assert "62.04" in files["reported.csv"]
    assert "62.04" not in files["leaderboard.csv"]


def test_bad_results_and_other_peoples_pages_are_refused(cli, results, tmp_path):
    assert "holds 0 results" in cli("leaderboard", tmp_path, "--out", tmp_path / "out").err
    (tmp_path / "index.html").write_text("my home page")
    assert "not be overwritten" in cli("leaderboard", results, "--out", tmp_path).err
    assert (tmp_path / "index.html").read_text() == "my home page"
    good = json.loads((results / "0.json").read_bytes())
    damage = {
        "Upgrade": {"version": 2},
        "lacks some metrics": {"metrics": {}},
        "not valid": {"metrics": good["metrics"] | {"pel_mpjpe_mm": float("nan")}},
    }
    for cause, change in damage.items():
        (tmp_path / "bad.json").write_text(json.dumps(good | change))
        assert cause in cli("leaderboard", tmp_path, "--out", tmp_path / "out").err


def test_the_page_shows_its_plots_and_worst_cases_in_a_browser(results, tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    write_leaderboard([results], tmp_path)
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_viewport_size({"width": 400, "height": 800})
        page.goto((tmp_path / "index.html").as_uri())
        page.locator("#board0").get_by_text("Worst cases").click()
        assert page.locator("#board0 td").nth(1).inner_text() == AWKWARD
        assert page.locator("#board0 svg circle").count() == 3
        assert (
            page.locator("#board0 img").evaluate_all("all => all.map(i => i.naturalWidth)")
            == [288] * 12
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 400
