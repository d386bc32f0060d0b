"""Errors that a user can act on. The command line prints them without a traceback."""

import importlib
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
            f'In the phspd checkout, run: pip install ".[{extra}]"'
        ) from error
