"""The page in Chromium, used as a reviewer would."""

import shutil
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from phspd.annotation.building.state import STATE_FILE, TakeState
from phspd.annotation.review.server import serve_review
from phspd.storage.decisions import read_decisions
from phspd.storage.images import decode_image
from phspd.storage.labels import read_labels, write_labels
from tests.annotation.review.conftest import REASON

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """A script's error, or a request to anywhere but the server, fails the test."""
    faults = []
    with ExitStack() as stack:

        def open_page(folder):
            address = stack.enter_context(serve_review(folder))
            page = stack.enter_context(browser.new_page(viewport={"width": 1200, "height": 700}))
            page.on("pageerror", faults.append)
            page.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
            page.goto(address)
            return page

        yield open_page
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def shows(page, frame):
    expect(page.locator("#stage")).to_have_attribute("data-frame", str(frame))
    expect(page.locator("#frame")).to_have_value(str(frame))


def says(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def pixels(page, selector):
    return decode_image(page.locator(selector).screenshot(), selector).astype(int)


def test_a_take_is_reviewed_from_the_keyboard(visit, labels):
    page = visit(labels)
    shows(page, 4)
    says(page, "#reason", REASON)
    press(page, "n")
    shows(page, 7)
    says(page, "#range", "Frames 7–8")
    # Faster than a save: each decision must still land on its own stretch.
    page.evaluate("""() => [..."panrn"].forEach((key) =>
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))""")
    says(page, "#saved", "Nothing is left to check")
    says(page, "#verdict", "Rejected by you")
    assert read_decisions(labels).ranges == ((4, 5, True), (7, 9, False))

    press(page, "Home", "ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "r")
    says(page, "#saved", "frames 3–5 rejected")
    assert read_decisions(labels).ranges == ((3, 6, False), (7, 9, False))
    press(page, "u")
    says(page, "#saved", "frames 3–5 restored")
    assert read_decisions(labels).ranges == ((4, 5, True), (7, 9, False))

    press(page, "Home", "ArrowRight", "i", " ")
    shows(page, 8)
    says(page, "#play", "Play")
    press(page, "o", "c")
    says(page, "#saved", "frames 3–8 cleared")
    assert read_decisions(labels).ranges == ()

    press(page, "Home", "ArrowRight")
    page.wait_for_url("**/#0/3")
    page.reload()
    shows(page, 3)
    page.fill("#frame", "6")
    press(page, "Enter")
    shows(page, 7)
    press(page, "Home")

    (labels / "decisions.json").write_text("{")
    press(page, "r")
    says(page, "#problems", "was not saved")
    expect(page.locator("#verdict")).to_have_text("Accepted")


def test_the_body_is_seen_over_the_views_and_turned_in_3d(visit, labels):
    page = visit(labels)
    shows(page, 4)
    press(page, "End")
    shows(page, 8)
    expect(page.locator("#views figcaption")).to_have_text(["p", "k_color", "k_depth"])

    def blue(selector):
        red, green, blue = np.moveaxis(pixels(page, selector)[30:-30], -1, 0)
        return (blue > 100) & (blue > red + 25) & (blue > 0.6 * green) & (green < 2.5 * red + 150)

    front = blue("#cloud")
    assert np.ptp(np.flatnonzero(front.any(1))) > 1.5 * np.ptp(np.flatnonzero(front.any(0)))
    box = page.locator("#cloud").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 190, box["y"] + 100)
    page.mouse.up()
    side = blue("#cloud")
    assert 0.1 < (front & side).sum() / (front | side).sum() < 0.7

    assert blue("#views figure >> nth=1").mean() > 0.05
    with page.expect_response("**/8/bare"):
        press(page, "b")
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
    assert blue("#views figure >> nth=1").mean() < 0.002


def test_takes_come_worst_first_and_a_long_one_is_decided_by_dragging(visit, labels):
    name = "<img src=x onerror=fail()>"
    TakeState(take=name).write(labels / STATE_FILE)
    short = read_labels(labels)
    frames = np.arange(13_000)
    accepted = (frames != 9_001) & ((frames < 300) | (frames > 310))
    long = replace(short.select(0 * frames), frame=frames, time=frames / 15, accepted=accepted)
    write_labels(labels.with_name("long") / "labels.npz", long)
    write_labels(labels.with_name("a calm one") / "labels.npz", short.select(short.accepted))

    page = visit(labels.parent)
    expect(page.locator("#takes .title")).to_have_text(["long", name, "a calm one"])
    expect(page.locator("#stretches .title")).to_have_text(["Frames 300–310", "Frame 9001"])
    says(page, "#problems", "--from TAKE")
    shows(page, 300)
    timeline = pixels(page, "#overview")
    red = np.flatnonzero(((timeline[..., 0] > 200) & (timeline[..., 1] < 130)).any(0))
    assert red[-1] / timeline.shape[1] == pytest.approx(9_001 / 13_000, abs=0.005)

    box = page.locator("#overview").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 10)
    page.mouse.up()
    page.click("button.reject")
    says(page, "#saved", "rejected")
    ((start, stop, verdict),) = read_decisions(labels.with_name("long")).ranges
    assert (start, stop, verdict) == (pytest.approx(3250, abs=30), pytest.approx(6500, abs=30), 0)

    press(page, "ArrowDown")
    says(page, "#take-name", name)
    page.fill("#filter", "CALM")
    expect(page.locator("#takes .title")).to_have_text(["a calm one"])
    assert not read_decisions(labels).ranges
