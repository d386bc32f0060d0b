"""A skirt or a long coat hangs around both legs, and says little about where either is."""

from dataclasses import replace

import torch

from phspd.fitting.mannequin import Figure, Mannequin

_WIDEST_TROUSERS_M = (0.04, 0.029, 0.04, 0.04, 0.04, 0.04, 0.04)
"""In bands from the hips to the ankles. Trousers fit most closely at the top of the thigh."""
_SKIRT_TRUST = 0.004
_HIP_TRUST = 0.1


def allow_for_skirt(figure: Figure) -> Mannequin | None:
    """If the legs came out wider than any trousers, a mannequin that distrusts the cloth there."""
    mannequin, joints = figure.mannequin, figure.mannequin.body.joint_template

    def band_of(points: torch.Tensor) -> torch.Tensor:
        down = (joints[1, 1] - points[:, 1]) / (joints[1, 1] - joints[7, 1])
        return (down * len(_WIDEST_TROUSERS_M)).floor()

    band, clothing = band_of(mannequin.body.mesh.template), figure.clothing()
    loose = [b for b, most in enumerate(_WIDEST_TROUSERS_M) if clothing[band == b].mean() > most]
    if not loose:
        return None
    site_band = band_of(mannequin.sites.template)
    covered = (site_band >= 1) & (site_band <= max(loose))
    trust = torch.where(covered, _SKIRT_TRUST, 1.0)
    return replace(mannequin, cloth_trust=trust.masked_fill(site_band == 0, _HIP_TRUST))
