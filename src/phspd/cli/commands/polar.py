"""`phspd polar`: Stokes vectors, candidate normals and pictures of one polarization image."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from phspd.errors import PhspdError

if TYPE_CHECKING:
    import numpy as np


def register(app: typer.Typer) -> None:
    app.command()(polar)


def polar(
    image: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGE...",
            help="A mosaic (an image, .raw or .bin), a PHSPD JPEG pair, or four angle images.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for polarization.npz and the pictures.")
    ],
    flat: Annotated[
        Path | None,
        typer.Option(
            metavar="IMAGE", help="An image of unpolarized light, to correct channel gains."
        ),
    ] = None,
    flat_region: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y,W,H",
            help="The unpolarized part of --flat, or else of IMAGE, in the file's own pixels.",
        ),
    ] = None,
    gains: Annotated[
        str | None, typer.Option(metavar="A,B,C,D", help="Known gains at 0, 45, 90 and 135°.")
    ] = None,
    full_size: Annotated[
        bool, typer.Option("--full-size", help="A result for each mosaic pixel, not each 2x2 cell.")
    ] = False,
    demosaic: Annotated[
        Literal["edge-aware", "bilinear"],
        typer.Option(help="Bilinear matches other tools, false edges included."),
    ] = "edge-aware",
    align: Annotated[
        bool, typer.Option(help="Line up separate images that were cut from a mosaic.")
    ] = True,
    refractive_index: Annotated[float, typer.Option(help="Of the surface.")] = 1.5,
    white_level: Annotated[
        int | None, typer.Option(min=1, help="A full pixel's count, if not 255, 4095 or 65535.")
    ] = None,
    raw_size: Annotated[
        str, typer.Option(metavar="WxH", help="The size of a headerless mosaic.")
    ] = "2448x2048",
    packing: Annotated[
        Literal["12p", "12packed"], typer.Option(help="The layout of a headerless 12-bit mosaic.")
    ] = "12p",
) -> None:
    """Turn a polarization image into Stokes vectors, DoLP, AoLP and candidate normals."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    from phspd.polarization.image import analyse
    from phspd.polarization.pictures import draw_image, draw_normals
    from phspd.storage.images import write_image
    from phspd.storage.polarization_files import read_polarization, write_polarization

    if not 1 < refractive_index < 10:
        raise PhspdError("--refractive-index must lie between 1 and 10. Cloth is about 1.5.")
    if gains and (flat or flat_region):
        raise PhspdError("--gains and a flat field both set the gains. Give one of them.")
    width, height = (int(side) for side in _numbers("--raw-size", raw_size, "2448x2048"))
    if min(width, height) < 2 or width % 2 or height % 2:
        raise PhspdError(f"--raw-size '{raw_size}' is not whole 2x2 cells. Give even numbers.")

    counts = read_polarization(image, (width, height), packing)
    known = _numbers("--gains", gains, "1.02,1,0.96,1.02") if gains else None
    if known and min(known) <= 0:
        raise PhspdError(f"--gains '{gains}' holds a zero. Gains are near 1.")
    if flat or flat_region:
        field = read_polarization(flat, (width, height), packing) if flat else counts
        known = _flat_gains(flat or image[0], field, flat_region, white_level)
        typer.echo(f"Gains at 0, 45, 90 and 135°: {','.join(f'{gain:.4f}' for gain in known)}")

    result = analyse(
        counts, full_size=full_size, method=demosaic, align=align, gains=known, white=white_level
    )
    if result.offset_px:
        typer.echo(f"Lined up the four images, which lay {result.offset_px:.2f} pixels off centre.")
    with ThreadPoolExecutor(2) as pool:
        written = pool.submit(
            write_polarization, out / "polarization.npz", result, refractive_index
        )
        pictures = draw_image(result)
        for name in ("normal_1", "normal_2"):
            pictures[name] = draw_normals(np.moveaxis(written.result()[name], 0, -1))
        list(pool.map(write_image, [out / f"{name}.png" for name in pictures], pictures.values()))

    valid = result.dolp[result.valid]
    median = f"median DoLP {np.median(valid):.3f}" if valid.size else "no usable pixel"
    typer.echo(
        f"{result.dolp.shape[1]}x{result.dolp.shape[0]} pixels, white at {result.white:g}: "
        f"{median}, {result.saturated.mean():.1%} saturated, {result.dark.mean():.1%} dark."
    )
    typer.echo(f"Wrote {out / 'polarization.npz'} and {len(pictures)} pictures.")


def _flat_gains(
    path: Path, counts: "np.ndarray", region: str | None, white: float | None
) -> list[float]:
    from phspd.polarization.exposure import estimate_gains
    from phspd.polarization.mosaic import split_mosaic, white_level

    samples, cell = (split_mosaic(counts), 2) if counts.ndim == 2 else (counts, 1)
    if region:
        x, y, w, h = (int(v) // cell for v in _numbers("--flat-region", region, "0,0,200,100"))
        if x + w > samples.shape[2] or y + h > samples.shape[1]:
            raise PhspdError(f"--flat-region '{region}' reaches outside {path}. Make it smaller.")
        samples = samples[:, y : y + h, x : x + w]
    try:
        return estimate_gains(samples, white or white_level(counts)).tolist()
    except PhspdError as error:
        raise PhspdError(f"{path}: {error}") from error


def _numbers(option: str, text: str, example: str) -> list[float]:
    """As many finite numbers, none negative, as `example` has."""
    separator = re.compile("[,xX×]")
    try:
        numbers = [float(part) for part in separator.split(text)]
    except ValueError:
        numbers = []
    if len(numbers) != len(separator.split(example)) or not all(0 <= n < math.inf for n in numbers):
        raise PhspdError(f"Cannot read {option} '{text}'. Write it as {example}.")
    return numbers
