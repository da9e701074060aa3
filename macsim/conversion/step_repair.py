"""Small changes to rounded weights, so that step neurons decide the data as their source does."""

from collections import deque

import numpy as np

from macsim.conversion.step_programs import Program
from macsim.conversion.step_sums import (
    Answers,
    Flags,
    Integers,
    Neuron,
    best_threshold,
    closest,
    sums_of,
)
from macsim.fixed import Format
from macsim.fixed.arrays import Codes

_ROUNDS = 4
_NEAR_ROWS = 96  # on each side of the boundary, and as many more with each round
_FEW_CHANGED, _FEW_NEURONS = 16, 8
_MOST_MOVES, _PATIENCE = 300, 60
_TRIED_INPUTS, _RECENT_MOVES, _OBJECTING_ROWS = 16, 5, 8
_MOST_PROGRAM_INPUTS, _MOST_PROGRAMS = 16, 64
_PROGRAM_WORK = 1024  # for a layer; a search costs the square of its inputs  # weights in a layer


def repaired(neurons: list[Neuron], data: Answers, varies: Flags, format: Format) -> list[Neuron]:
    """The neurons, moved within `format` to change as few rows as can be found.

    A threshold moves first, then single weights, and an integer program is the last resort.
    """
    best, changed = list(neurons), [len(data.codes) + 1] * len(neurons)
    low, high = np.where(varies, format.min, 0), np.where(varies, format.max, 0)

    def offer(j: int, weights: Integers, sums: Integers, wanted: int) -> None:
        threshold, count = best_threshold(sums, data.fires[j], wanted)
        if count < changed[j]:
            best[j], changed[j] = Neuron(weights, threshold), count

    trials = dict(enumerate(neurons))
    for turn in range(_ROUNDS + 1):
        all_sums = sums_of(data.codes, np.array([trial.weights for trial in trials.values()]))
        few = turn > 0 and len(trials) <= _FEW_NEURONS  # The last few can afford a longer search.
        for (j, trial), sums in zip(list(trials.items()), all_sums, strict=True):
            before = changed[j]
            offer(j, trial.weights, sums, trial.threshold)
            # A neuron that is far from right, and not closing in fast, is not worth another round.
            hopeful = turn == 0 or changed[j] <= max(before // 2, min(before - 1, _FEW_CHANGED))
            if not changed[j] or not (hopeful or few) or turn == _ROUNDS:
                del trials[j]
            else:
                count = (_NEAR_ROWS + min(changed[j], _NEAR_ROWS)) * (turn + 1)
                rows = closest(sums, data.fires[j], count)
                near = data.codes[rows], data.fires[j, rows]
                trials[j] = _descend(best[j], *near, (low, high), _PATIENCE * (4 if few else 1))
        if not trials:
            break

    budget = _PROGRAM_WORK * (len(varies) <= _MOST_PROGRAM_INPUTS)
    for j in sorted(np.flatnonzero(changed).tolist(), key=changed.__getitem__)[:_MOST_PROGRAMS]:
        if budget <= 0:
            break
        program = Program(data.codes, data.fires[j], neurons[j].weights.astype(np.float64))
        if (found := program.nearest(low, high)) is not None:
            offer(j, found, sums_of(data.codes, found), neurons[j].threshold)
        budget -= program.searches * len(varies) ** 2
    return best


def _descend(
    start: Neuron, codes: Codes, fires: Flags, limits: tuple[Integers, Integers], patience: int
) -> Neuron:
    """The best neuron met while moving one weight at a time against the rows' squared shortfall.

    Rows that stay wrong count for more and more, which leads out of local minima.
    """
    sides, centre = np.where(fires, 1.0, -1.0), np.rint(codes.mean(axis=0)).astype(np.int64)
    # Each move turns the boundary about the centre of these rows. The last column shifts it.
    moves = np.empty((len(codes), len(centre) + 1))
    np.subtract(codes, centre, out=moves[:, :-1])
    moves[:, -1] = shift = max(1, int(np.abs(moves[:, :-1]).mean() / 4))
    moves *= sides[:, None]
    margins = sides * (sums_of(codes, start.weights) - start.threshold + 0.5)
    point = np.append(start.weights, 0)
    low, high = np.append(limits[0], -(2**62)), np.append(limits[1], 2**62)
    emphasis, best, fewest, idle = np.ones(len(codes)), point.copy(), (margins < 0).sum(), 0
    # Rows that are right now object to a move as well, as would a few average ones.
    resistance = _OBJECTING_ROWS * (moves * moves).mean(axis=0) + 1e-9
    recent: deque[tuple[int, float]] = deque(maxlen=_RECENT_MOVES)
    for _ in range(_MOST_MOVES):
        short = np.flatnonzero(margins < shift)
        part, shortfall = moves[short], shift - margins[short]
        pull = (emphasis[short] * shortfall) @ part
        ideal = pull / (emphasis[short] @ (part * part) + resistance)
        steps = np.sign(pull) * np.maximum(np.floor(np.abs(ideal)), 1)
        steps = np.clip(steps, low - point, high - point)
        for column, step in recent:  # Undoing one of them would go round in circles.
            steps[column] *= steps[column] * step >= 0
        tried = np.argsort(-pull * ideal * (steps != 0), kind="stable")[:_TRIED_INPUTS]
        after = margins[:, None] + moves[:, tried] * steps[tried]
        losses = emphasis @ np.maximum(shift - after, 0) ** 2
        pick = losses.argmin()
        column, step = tried[pick], steps[tried[pick]]
        if step and losses[pick] < emphasis[short] @ shortfall**2:
            point[column] += int(step)
            margins = after[:, pick]
            recent.append((column, step))
        else:
            emphasis[(margins < 0) & (emphasis < 2**40)] *= 2
            recent.append((column, 0))  # This only ages the others.
        idle += 1
        if (wrong := (margins < 0).sum()) < fewest:
            best, fewest, idle = point.copy(), wrong, 0
        if not fewest or idle > patience:
            break
    weights = best[:-1]
    moved = int(centre @ (weights - start.weights)) - shift * int(best[-1])
    return Neuron(weights, start.threshold + moved)
