"""Building the synthetic dataset."""

from pathlib import Path

import msgspec

from phspd.benchmark.packing import pack_dataset
from phspd.benchmark.synthetic.plan import PlannedTake, plan_takes
from phspd.benchmark.synthetic.settings import SynthesisSettings
from phspd.storage.dataset.records import About, Manifest, Pack


def synthesize(
    out: Path,
    settings: SynthesisSettings | None = None,
    workers: int | None = None,
    show_progress: bool = False,
) -> Manifest:
    """`out` must be new or empty, or hold a run of the same settings, which then goes on.

    `workers` are processes, by default one for each core; with 0 this process does it all.
    """
    settings = settings or SynthesisSettings()
    about = About(
        name=f"Synthetic PHSPD ({settings.size.name}, {settings.polarization} polarization)",
        description="Rendered crops of simulated people, with PHSPD's subjects and split.",
        creator="phspd synthesize",
        license="Apache-2.0",
        labels="The labels are the simulator's exact truth. No real person is shown.",
    )
    takes = {take.name: take for take in plan_takes(settings)}
    recorded = msgspec.json.decode(msgspec.json.encode(settings))
    return pack_dataset(out, "synthesize", _render, takes, about, recorded, workers, show_progress)


def _render(dataset: Path, take: PlannedTake) -> Pack:
    # Only the workers pay for importing torch.
    from phspd.benchmark.synthetic.rendering import render_take

    return render_take(dataset, take)
