"""Checks of a running rig, to make before the subject arrives."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal

from phspd.acquisition.master import READY_TIMEOUT_S, Master
from phspd.errors import PhspdError, manual_page
from phspd.sync.link import NodeLink
from phspd.sync.messages import CameraStatus, DiskSpeed, Measures, TimeDisk

MAX_CLOCK_UNCERTAINTY_S = 0.001
MIN_BRIGHTNESS = 0.08
MAX_CLIPPED = 0.05
MIN_DEPTH_COVER = 0.2
DISK_MARGIN = 1.5
MIN_MINUTES = 2
SESSION_MINUTES = 20

Verdict = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    verdict: Verdict
    detail: str
    """What was found and, unless all is well, the remedy."""


def examine(master: Master, wait_s: float = READY_TIMEOUT_S) -> list[Finding]:
    """Check each host's link, clock and disk, and each device's SDK, rate and exposure."""
    master.wait_until_ready(wait_s)
    with ThreadPoolExecutor() as pool:
        by_host = pool.map(partial(_check_host, master), master.links.values())
        return [finding for findings in by_host for finding in findings]


def _check_host(master: Master, link: NodeLink) -> list[Finding]:
    if link.problem:
        return [Finding(link.host, "node", "failed", link.problem)]
    findings = [check_clock(link)]
    try:
        measures = master.measure(link.host)
        for device in master.config.devices_of(link.host):
            findings += _check_device(master, device, measures)
        findings += _check_disk(link, sum(each.bytes_per_s for each in measures.values()))
    except PhspdError as error:
        findings.append(Finding(link.host, "node", "failed", link.explain(error)))
    return findings


def check_clock(link: NodeLink) -> Finding:
    assert link.clock
    milliseconds, ppm = 1000 * link.clock.uncertainty, -1e6 * link.clock.drift
    detail = f"known within {milliseconds:.2f} ms, drift {ppm:+.0f} ppm."
    if link.clock.uncertainty > MAX_CLOCK_UNCERTAINTY_S:
        remedy = "Use a cable and one switch, not Wi-Fi, and stop other traffic."
        return Finding(link.host, "clock", "warning", f"{detail} {remedy}")
    return Finding(link.host, "clock", "ok", detail)


def check_rate(camera: CameraStatus, fps: float, period: float | None) -> Finding:
    detail, expected = f"{camera.rate:.1f} fps", 1 / period if period else fps
    if camera.rate > 0.9 * max(fps, expected):
        return Finding(camera.name, "rate", "ok", f"{detail}.")
    remedy = "Add light, give it a USB 3 controller of its own, or lower fps."
    verdict: Verdict = "warning" if camera.rate > 0.9 * fps else "failed"
    return Finding(camera.name, "rate", verdict, f"{detail}, not {max(fps, expected):g}. {remedy}")


def check_exposure(camera: CameraStatus, measures: Measures) -> Finding:
    remedy = ""
    if camera.kind == "depth":
        check, detail = "depth", f"{measures.level:.0%} of pixels have a reading."
        if measures.level < MIN_DEPTH_COVER:
            remedy = "Uncover it, aim it at the stage, and keep sunlight out."
    else:
        check, detail = "brightness", f"mean {measures.level:.0%}, {measures.clipped:.1%} clipped."
        if measures.level < MIN_BRIGHTNESS:
            remedy = "Take off the cap, open the iris, add light or raise exposure_ms."
        elif measures.clipped > MAX_CLIPPED:
            remedy = "Close the iris or lower exposure_ms."
    return Finding(camera.name, check, "warning" if remedy else "ok", f"{detail} {remedy}".strip())


def _check_device(master: Master, device: str, measures: dict[str, Measures]) -> Iterator[Finding]:
    status = master.device_status(device)
    if (problem := master.device_problem(device)) or status is None:
        yield Finding(device, "camera", "failed", str(problem))
        return
    for camera in status.cameras:
        if camera.kind == "event":
            yield Finding(camera.name, "camera", "ok", "events are arriving.")
        elif camera.kind != "infrared" and camera.name in measures:
            yield check_rate(camera, master.config.fps, status.period)
            yield check_exposure(camera, measures[camera.name])
    sees_depth = any(camera.kind == "depth" for camera in status.cameras)
    if sees_depth and master.config.devices[device].latency_ms is None:
        remedy = f"Measure it as {manual_page('recording.md')} says, and set latency_ms."
        yield Finding(device, "latency", "warning", f"unknown, so times can be 33 ms out. {remedy}")


def _check_disk(link: NodeLink, needed: float) -> Iterator[Finding]:
    with link.connect() as connection:
        speed = connection.ask(TimeDisk(), DiskSpeed, 60).bytes_per_s
    detail = f"writes {speed / 1e6:.0f} MB/s; the cameras need {needed / 1e6:.0f}."
    yield _graded(link, "disk speed", speed, needed, DISK_MARGIN * needed, detail, "Use an SSD.")
    free = link.status.free_bytes if link.status else 0
    minutes = free / max(needed, 1) / 60
    detail = f"{free / 1e9:.0f} GB free" + (f", for {minutes:.0f} minutes." if needed else ".")
    remedy = "Remove takes that were collected."
    yield _graded(link, "disk space", minutes, MIN_MINUTES, SESSION_MINUTES, detail, remedy)


def _graded(
    link: NodeLink, check: str, value: float, least: float, ample: float, detail: str, remedy: str
) -> Finding:
    if value >= ample:
        return Finding(link.host, check, "ok", detail)
    return Finding(
        link.host, check, "warning" if value >= least else "failed", f"{detail} {remedy}"
    )
