"""When views with no timestamp were taken, judged from how the body was moving."""

from torch import Tensor

from phspd.fitting.evidence import Evidence
from phspd.fitting.parameters import SIZE


class Timing:
    """Each view's instant is one more unknown, eliminated from its block by Schur complement."""

    def __init__(
        self,
        evidence: Evidence,
        offsets: Tensor,
        velocity: Tensor,
        blocks: Tensor,
        gradients: Tensor,
    ):
        self._evidence, self._offsets = evidence, offsets
        self._blocks, self._gradients = blocks, gradients
        spreads = evidence.offset_spreads
        self._coupling = (velocity[..., None, :] @ blocks[:, :, :SIZE])[..., 0, :]
        information = spreads**2 * (self._coupling[..., :SIZE] * velocity).sum(-1)
        self._measured_share = information / (1 + information)
        self._variance = spreads**2 / (1 + information)
        drift = (offsets - evidence.offsets) / spreads.clamp(min=1e-6) ** 2
        self._gradient = (gradients[..., :SIZE] * velocity).sum(-1) + drift

    def eliminated(self) -> tuple[Tensor, Tensor]:
        scaled = self._coupling * self._variance[..., None]
        blocks = self._blocks.addcmul(scaled[..., None], self._coupling[..., None, :], value=-1)
        return blocks, self._gradients - scaled * self._gradient[..., None]

    def offsets_after(self, view_change: Tensor) -> Tensor:
        slope = self._gradient + (self._coupling * view_change).sum(-1)
        return self._offsets - self._variance * slope

    def usual_offsets(self, offsets: Tensor) -> Tensor:
        """Move each camera's expected offset to where its fast frames put it."""
        usual, unstamped = self._evidence.offsets, self._evidence.offset_spreads > 0
        shift = (offsets - usual).sum(0) / (self._measured_share.sum(0) + 1)
        # Motion shows only how the views differ, so with no stamps at all their mean stays.
        shift = shift - shift.mean() * unstamped.all()
        return usual + shift * unstamped
