"""The operator's console: one take, or a subject's whole protocol."""

import math
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live

from phspd.acquisition.action_protocol import Step
from phspd.acquisition.master import READY_TIMEOUT_S, Master
from phspd.acquisition.running_take import POLL_S, RunningTake, require_new_take, set_aside
from phspd.acquisition.status_table import status_table
from phspd.errors import PhspdError
from phspd.storage.frame_files import RECORDING_LOG
from phspd.storage.recording_take import RecordingTake
from phspd.storage.summary import describe_gaps, summarise_take
from phspd.storage.take_metadata import METADATA_FILE, read_metadata
from phspd.sync.messages import SyncMode

REFRESH_S = 0.25


@dataclass(frozen=True)
class TakeOptions:
    seconds: float
    about: dict[str, Any] = field(default_factory=dict)
    mode: SyncMode = "nearest"
    infrared: bool = False
    allow_missing: bool = False
    redo: bool = False
    wait_s: float = READY_TIMEOUT_S


class Operator:
    """Reads the operator's keys, each followed by Enter, and shows the rig on standard error."""

    def __init__(self, master: Master, on_take_end: Callable[[Path], None] = lambda folder: None):
        self.master, self._on_take_end = master, on_take_end
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._at_keyboard = sys.stdin is not None and sys.stdin.isatty()
        self._reading = False
        self._recorded: list[Path] = []

    def record(self, folder: Path, options: TakeOptions, confirm: bool = False) -> str:
        """Record one take and return its status. It stays on the nodes until it is collected.

        With `confirm`, an operator at the keyboard says when to start.
        """
        require_new_take(folder, options.seconds, options.about, options.redo)
        if confirm and self._at_keyboard and self._ask("Enter records, q quits.") == "q":
            return "aborted"
        if options.allow_missing:
            for problem in self.master.wait_until_ready(options.wait_s):
                self._say(f"Going on without: {problem}")
            if all(map(self.master.device_problem, self.master.config.devices)):
                raise PhspdError("No camera works. Run `phspd doctor`.")
        else:
            self.master.require_ready(options.seconds, options.wait_s)
        if (folder / RECORDING_LOG).exists():
            kept = set_aside(folder)
            self._say(f"The earlier take is kept as {kept}.")
            self._recorded = [kept if each == folder else each for each in self._recorded]
        take = self.master.start_take(
            folder, options.seconds, options.about, options.mode, options.infrared
        )
        self._recorded.append(folder)
        try:
            self._watch(take, options.about.get("actions", ()))
        except KeyboardInterrupt:
            take.stop(aborted=True)
        self._on_take_end(folder)
        if take.status == "aborted":
            self._say(
                f"Aborted, and kept. To use it, change its status in {folder / METADATA_FILE}."
            )
        return take.status

    def run_protocol(self, day: Path, steps: Sequence[Step], options: TakeOptions) -> None:
        """Step through the takes that `day` still lacks."""
        waiting = [step for step in steps if options.redo or not _is_recorded(day / step.name)]
        previous = None
        while waiting or previous:
            ahead = f"Next: {waiting[0].name} ({', '.join(waiting[0].actions)})." if waiting else ""
            keys = "Enter records, s skips" if waiting else "All recorded. Enter ends"
            answer = self._ask(f"{ahead}\n{keys}, r redoes the last take, q quits.".strip())
            if answer == "r" and previous:
                waiting.insert(0, previous)
                previous = None
            elif answer == "q" or (answer == "" and not waiting):
                return
            elif answer == "s" and waiting:
                waiting.pop(0)
            elif answer == "" and self._record_step(day, waiting[0], options):
                previous = waiting.pop(0)

    def collect_recorded(self) -> None:
        self.collect(self._recorded)

    def collect(self, folders: Sequence[Path]) -> None:
        """Collect each take, as far as its hosts answer, and list its gaps."""
        failures = []
        for folder in folders:
            try:
                self.master.collect(folder)
            except PhspdError as error:
                failures.append(str(error))
            print(describe_take(folder))
        if failures:
            raise PhspdError("\n".join(failures))

    def _record_step(self, day: Path, step: Step, options: TakeOptions) -> bool:
        about = {"group": step.group, "repetition": step.repetition, "actions": step.actions}
        options = replace(options, about=options.about | about, redo=True)
        try:
            return self.record(day / step.name, options) == "complete"
        except PhspdError as error:  # the subject is waiting, so the session goes on
            self._say(str(error))
            return False

    def _watch(self, take: RunningTake, actions: Sequence[str]) -> None:
        while self._at_keyboard and not self._lines.empty():  # typed while the rig got ready
            self._lines.get()
        told, shown_at = 0, -math.inf
        with Live(console=self._console, auto_refresh=False) as live:
            while take.poll():
                for problem in take.log.problems[told:]:
                    self._say(f"{problem.device}, frame {problem.frame}: {problem.reason}")
                told = len(take.log.problems)
                if self._console.is_terminal and time.monotonic() > shown_at + REFRESH_S:
                    live.update(status_table(self.master, _heading(take, actions)), refresh=True)
                    shown_at = time.monotonic()
                if not self._at_keyboard:
                    time.sleep(POLL_S)
                elif (key := self._next_line(POLL_S)) in ("", "a"):
                    take.stop(aborted=key == "a")

    def _ask(self, prompt: str) -> str:
        """The rig stays in view, but is not redrawn over what the operator types."""
        self.master.wait_until_ready(2.0)
        self._console.print(status_table(self.master, ""))
        self._say(prompt)
        try:
            while (line := self._next_line(1.0)) is None:
                pass
        except KeyboardInterrupt:
            return "q"
        return line

    def _next_line(self, timeout_s: float) -> str | None:
        if not self._reading:
            self._reading = True
            threading.Thread(target=self._read_lines, daemon=True).start()
        try:
            return self._lines.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def _read_lines(self) -> None:
        for line in sys.stdin or ():
            self._lines.put(line.strip().lower())
        self._at_keyboard = False
        self._lines.put("q")

    def _say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


def describe_take(folder: Path) -> str:
    take = RecordingTake(folder)
    lost = sum(len(gap.frames) for gap in take.gaps())
    summary = (
        f"{folder}: {len(take.frames)} frames from {len(take.rig.cameras)} cameras, "
        f"{lost or 'none'} lost, {take.metadata.get('status', 'unfinished')}."
    )
    return "\n  ".join([summary, *describe_gaps(summarise_take(take))])


def _is_recorded(folder: Path) -> bool:
    return read_metadata(folder / METADATA_FILE).get("status") == "complete"


def _heading(take: RunningTake, actions: Sequence[str]) -> str:
    elapsed, seconds = max(0.0, take.elapsed), take.log.plan.seconds
    heading = f"Recording {take.folder.name}: {elapsed:.1f} of {seconds:g} s."
    if actions and elapsed < seconds:
        heading += f" Now: {actions[int(elapsed / seconds * len(actions))]}."
    return f"{heading} Enter stops; a, Enter aborts."
