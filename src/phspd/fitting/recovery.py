"""Find frames in which a limb was lost, try other poses for it, and keep the best."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from phspd.body.skeleton import JOINT_NAMES, mirrored_order
from phspd.fitting.assessment import REGIONS, UNEXPLAINED_M, Assessment, by_region
from phspd.fitting.first_guess import LIMBS, aim_limb
from phspd.fitting.parameters import columns_of, minus, plus
from phspd.fitting.priors import pose_prior
from phspd.fitting.problem import Problem, Step
from phspd.fitting.views import skeleton_of

_POINT_SHARE = 0.5
_HEATS = (Step(0.25, 0.1),)
_FINALS = (Step(0.25, 0.05), Step(0.25, 0.03), Step(_POINT_SHARE, 0.02))
_FINALISTS = 2
_SUSPECT = 1.6
_FEW_FRAMES = 8
_STILL_SUSPECT = 0.8
"""Less will do for a frame beside one that was just mended."""
_MOST_ROUNDS = 16
_MOST_TRIED_SHARE = 0.4
_ROUND_SHARE = 0.06
_FEWEST_IN_ROUND = 8
_BESIDE_MENDED = 100.0
_WORTHWHILE_GAIN = 10.0
_NEW_POSE_M = 0.1
"""A joint that moved this far was lost, so the frames beside it are tried too."""
_TWIN = mirrored_order(JOINT_NAMES)


def recover(problem: Problem) -> None:
    found = Assessment(problem, _POINT_SHARE)
    count = len(problem.evidence)
    usual = _signs(found).quantile(0.3, dim=1, keepdim=True) * (count >= _FEW_FRAMES)
    suspicion, taps = _suspicion(found, usual).amax(1), problem.timeline.taps
    # A run of lost frames is mended from its ends, where a neighbour has the right pose.
    urgency = (suspicion >= _SUSPECT) * suspicion / suspicion[taps].amin(1).clamp(min=0.3)
    allowance = int(_MOST_TRIED_SHARE * count) + 32
    for _ in range(_MOST_ROUNDS):
        chosen = urgency.topk(min(count, int(_ROUND_SHARE * count) + _FEWEST_IN_ROUND))
        frames = chosen.indices[chosen.values > 0]
        if not len(frames) or allowance <= 0:
            return
        mended, tried = _try_other_poses(problem, frames, usual)
        allowance -= tried
        urgency[frames] = 0
        urgency[taps[mended]] = _BESIDE_MENDED
        urgency[mended] = float(count < _FEW_FRAMES)


def _signs(found: Assessment) -> Tensor:
    """(3, T, regions) signs of a lost limb that loose clothes and noise also give, all the time."""
    unexplained, misfit, stray = map(by_region, (found.unexplained, found.misfit, found.stray))
    return torch.stack([unexplained / 0.012, misfit / 0.015, stray / 5])


def _suspicion(found: Assessment, usual: Tensor) -> Tensor:
    """(T, regions), from `_SUSPECT` up for a region that is probably wrong."""
    unusual = (_signs(found) - 1.3 * usual).amax(0)
    # A limb that keypoints confirm is fast, not lost.
    jump = found.jump / (0.1 * found.confirmation.clamp(min=2))
    return torch.stack([unusual, found.disagreement / 4, jump]).amax(0)


def _try_other_poses(problem: Problem, frames: Tensor, usual: Tensor) -> tuple[Tensor, int]:
    """Returns the frames that were given quite another pose, and how many were worth trying."""
    current = _trials(problem, frames, problem.parameters[frames])
    found = Assessment(current, _POINT_SHARE)
    suspicion = _suspicion(found, usual)
    still = suspicion.amax(1) >= _STILL_SUSPECT
    if not still.any():
        return frames[still], 0
    guesses = _guesses(problem, frames, found, suspicion)[:, still]
    frames, costs = frames[still], found.cost[still]

    _, guesses = _race(problem, frames, guesses, _HEATS)
    best_costs, guesses = _race(problem, frames, guesses[:_FINALISTS], _FINALS)
    better = best_costs[0] < costs - _WORTHWHILE_GAIN
    old, new = skeleton_of(problem.figure, torch.stack([problem.table[frames], guesses[0]])).joints
    problem.table[frames[better]] = guesses[0, better]
    return frames[better & ((new - old).norm(dim=-1).amax(1) > _NEW_POSE_M)], len(frames)


def _race(
    problem: Problem, frames: Tensor, guesses: Tensor, steps: Sequence[Step]
) -> tuple[Tensor, Tensor]:
    """Improve (guesses, frames, SIZE) poses, and give their costs and them, the best first."""
    trials = _trials(problem, frames.repeat(len(guesses)), guesses.flatten(0, 1))
    for step in steps:
        trials.step(step)
    costs, order = Assessment(trials, steps[-1].point_share).cost.view(len(guesses), -1).sort(0)
    return costs, trials.parameters.view_as(guesses).take_along_dim(order[..., None], dim=0)


def _trials(problem: Problem, frames: Tensor, parameters: Tensor) -> Problem:
    evidence, offsets = problem.evidence[frames], problem.offsets[frames]
    return replace(
        problem,
        evidence=replace(evidence, offset_spreads=torch.zeros_like(offsets)),
        timeline=problem.timeline.trials(frames),
        table=torch.cat([parameters, problem.table]),
        offsets=offsets,
        failed=None,
    )


def _guesses(problem: Problem, frames: Tensor, found: Assessment, suspicion: Tensor) -> Tensor:
    """(guesses, frames, SIZE): from the frames on both sides, and from this one's own points."""
    own, taps = problem.parameters[frames], problem.timeline.taps[frames]
    place = (taps == frames[:, None]).int().argmax(1, keepdim=True)
    before, after = (problem.table[taps.gather(1, (place + k) % 3)[:, 0]] for k in (2, 1))
    between = plus(before, 0.5 * minus(after, before))
    skeleton = skeleton_of(problem.figure, own)
    R_world_root = skeleton.R_world_joint[:, 0]

    points = problem.evidence.points[frames][..., : found.distances.shape[-1]].mT.flatten(1, 2)
    unexplained = found.distances.flatten(1) > UNEXPLAINED_M
    limb_suspicion = suspicion[:, [list(REGIONS).index(limb) for limb in LIMBS]]
    worst = limb_suspicion.argmax(1)
    swapped, reaching, resting = own.clone(), own.clone(), own.clone()
    for index, (limb, (joints, _)) in enumerate(LIMBS.items()):
        columns, chain = columns_of(*joints[:2]), skeleton.joints[:, joints]
        frame = R_world_root if "leg" in limb else skeleton.R_world_joint[:, joints[0] - 3]
        twin = torch.cat([chain[:, :1], skeleton.joints[:, [_TWIN[j] for j in joints[1:]]]], dim=1)
        for guess, target, chosen in (
            (swapped, twin, worst // 2 == index // 2),
            (reaching, _reach(chain, points, unexplained), worst == index),
        ):
            angles = aim_limb(limb, target @ frame, problem.figure.rest_keypoints)
            guess[:, columns] = torch.where(chosen[:, None], angles, guess[:, columns])
        usual = pose_prior(own.device).usual[columns]
        resting[:, columns] = torch.where((worst == index)[:, None], usual, own[:, columns])
    if len(problem.evidence) < 3:
        return torch.stack([swapped, reaching, resting])
    return torch.stack([before, after, between, swapped, reaching])


def _reach(chain: Tensor, points: Tensor, unexplained: Tensor) -> Tensor:
    """A (F, 3, 3) limb that ends among the furthest unexplained points that it could reach."""
    root, (upper, lower) = chain[:, 0], chain.diff(dim=1).norm(dim=-1, keepdim=True).unbind(1)
    distance = (points - root[:, None]).norm(dim=-1)
    within = unexplained & (distance < upper + lower + 0.2)
    weights = (within + 1e-6) * torch.stack(
        [torch.ones_like(distance), (10 * distance.clamp(max=1.5)).exp()]
    )
    middle, end = ((weights[..., None] * points).sum(2) / weights.sum(2, keepdim=True)).unbind(0)
    along = normalize(end - root, dim=-1)
    span = ((end - root).norm(dim=-1, keepdim=True) - 0.06).clamp(min=0.15)
    span = span.minimum(0.99 * (upper + lower))
    aside = middle - root + 0.1 * (chain[:, 1] - root)
    aside = normalize(aside - along * (aside * along).sum(-1, keepdim=True), dim=-1)
    ahead = (span**2 + upper**2 - lower**2) / (2 * span)
    bend = root + ahead * along + (upper**2 - ahead**2).clamp(min=0).sqrt() * aside
    return torch.stack([root, bend, root + span * along], dim=1)
