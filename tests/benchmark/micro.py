"""The smallest synthetic dataset, made once for all the tests of a process. Only read it."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from phspd.benchmark.synthetic.settings import Share, Size, SynthesisSettings
from phspd.benchmark.synthetic.synthesizing import synthesize

MICRO = Size("micro", 64, 0, 1024, train=Share(1, 1), validation=Share(1, 2), test=Share(1, 2))
"""18 training, 6 validation and 12 test frames."""


@cache
def micro_dataset():
    folder = Path(tempfile.mkdtemp(prefix="phspd-micro-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    synthesize(folder, SynthesisSettings(MICRO), workers=0)
    return folder
