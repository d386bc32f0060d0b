"""Errors that a user can act on. The command line prints them without a traceback."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType


class PhspdError(Exception):
    """Bad input or a bad set-up. The message names the file, the cause and the remedy."""


class UnreadableFrameError(PhspdError):
    """One camera's image of one frame is missing or damaged; the rest of the take is usable."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PhspdError(
            f"This needs the '{extra}' extra ({error}). "
            f'Run: {sys.executable} -m pip install "phspd[{extra}]"'
        ) from error


@cache
def manual_page(name: str) -> Path:
    """Where a page such as "recording.md" is on this computer, for a message to point to."""
    from importlib.metadata import files

    if (in_checkout := Path(__file__).parents[2] / "docs" / name).is_file():
        return in_checkout
    installed = (file for file in files("phspd") or () if file.name == name)
    return next((Path(file.locate()).resolve() for file in installed), in_checkout)
