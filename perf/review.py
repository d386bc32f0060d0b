"""How quickly the review page answers in Chromium, on full-size images and on a lab's many takes.

python perf/review.py [LABELS]

LABELS needs 12 frames or more, and is left unchanged. By default a take of rig v1 is simulated.
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from phspd.annotation.annotate import annotate
from phspd.annotation.normals.job import write_normals
from phspd.annotation.normals.opening import open_fusion
from phspd.annotation.normals.settings import NormalSettings
from phspd.annotation.review.server import serve_review
from phspd.simulation.settings import StudioSettings
from phspd.simulation.studio import simulate
from phspd.storage.labels import read_labels, write_labels
from phspd.storage.opening import open_take
from phspd.storage.tables import read_table, write_table

FRAMES = 12
LOOK_MS = 300
TAKES, TAKE_FRAMES, LONGEST = 334, 1_544, 13_000

# From the key until the browser has painted the changed element.
TIME_KEY = """async ([key, selector]) => {
  const changed = new Promise((resolve) => new MutationObserver(resolve).observe(
    document.querySelector(selector), { attributeFilter: ["data-frame"], childList: true }));
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await changed;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def annotated_take(folder):
    take, labels = folder / "take", folder / "labels"
    simulate(take, StudioSettings(action="boxing", frames=FRAMES))
    annotate(open_take(take), labels)
    write_normals(open_fusion(take, labels, NormalSettings()), labels)
    return labels


def many_takes(labels, folder):
    """Labels and quality tables of PHSPD's size, with no images."""
    short, table = read_labels(labels), read_table(labels / "quality.csv", ["frame"])
    for name, count in (("longest", LONGEST), ("take0", TAKE_FRAMES)):
        frames = np.arange(count)
        rows = frames % len(short)
        long = replace(short.select(rows), frame=frames, time=frames / 15, accepted=frames % 97 > 0)
        write_labels(folder / name / "labels.npz", long)
        cells = ((table[row].cells | {"frame": frame}).values() for frame, row in enumerate(rows))
        write_table(folder / name / "quality.csv", list(table[0].cells), map(list, cells))
    for number in range(1, TAKES - 1):
        (folder / f"take{number}").mkdir()
        for file in (folder / "take0").iterdir():
            (folder / f"take{number}" / file.name).hardlink_to(file)
    return folder


def open_page(browser, address):
    page = browser.new_page(viewport={"width": 1600, "height": 900})
    page.goto(address)
    page.wait_for_selector("#stage[data-frame]", timeout=120_000)
    return page


def time_keys(page, keys, pause_ms, changing="#stage"):
    times = []
    for key in keys:
        page.wait_for_timeout(pause_ms)
        times.append(page.evaluate(TIME_KEY, [key, changing]))
    return times


def browser_seconds(browser):
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return sum(process["cpuTime"] for process in processes)


def report(what, times):
    print(f"| {what} | {np.median(times):.0f} | {np.max(times):.0f} |", flush=True)


def time_steps(browser, labels):
    frames = read_labels(labels).frame
    steps = ["ArrowRight"] * min(len(frames) - 1, 16)
    with serve_review(labels) as address:
        start = f"{address}#0/{frames[0]}"
        with open_page(browser, start) as page:
            report(f"Step, after a look of {LOOK_MS} ms", time_keys(page, steps, LOOK_MS))
            spent = browser_seconds(browser)
            time_keys(page, ["ArrowLeft"] * 10, 50)
            each = 100 * (browser_seconds(browser) - spent)
            report("Chromium's processor time for a step to a fetched frame", [each])
        with open_page(browser, start) as page:
            spent = time.process_time()
            report("Step, with no pause", time_keys(page, steps, 0))
            each = 1000 * (time.process_time() - spent) / len(steps)
            report("The server's processor time for a frame, all threads", [each])
        jumps = []
        for _ in range(3):
            with open_page(browser, start) as page:
                jumps += time_keys(page, ["End"], 1500)
        report("Jump to a frame not fetched ahead", jumps)


def time_many_takes(browser, folder):
    started = time.perf_counter()
    with serve_review(folder) as address:
        report(f"Start on {TAKES} takes", [1000 * (time.perf_counter() - started)])
        started = time.perf_counter()
        with open_page(browser, address) as page:
            report(f"Open the page on {LONGEST:,} frames", [1000 * (time.perf_counter() - started)])
            report("Step there, body only", time_keys(page, ["ArrowRight"] * 20, 50))
            report("Save a decision there", time_keys(page, "ra" * 5, 50, "#saved"))


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        labels = Path(sys.argv[1]) if sys.argv[1:] else annotated_take(Path(scratch))
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        print("| Action | Median, ms | Worst, ms |\n|---|---|---|")
        time_steps(browser, labels)
        time_many_takes(browser, many_takes(labels, Path(scratch) / "many"))


if __name__ == "__main__":
    main()
