"""The compiled loops of an unrolled pipeline: its handshake, and its logic and registers.

Data only flows forward, so each node is stepped through a block of clocks before the next one is.
Its slot holds its registers as the block starts, the oldest first, and then its new values:

    slot:   ... [register 2] [register 1] | [clock 0] [clock 1] ... [clock n-1]
                                          ^ lead

A reader `lag` stages on thus finds its operand `lag` places to the left. When the block ends, the
last values are what the registers hold.
"""

from typing import Any

from macsim.cycle.traffic import M_READY, M_VALID, RESET, S_READY, S_VALID
from macsim.kernels.jit import kernel

#: What a node computes from its operands `a`, `b`, `c` and its numbers `p`, `q`, `r`.
INPUT, CONSTANT, ADD, AFFINE, RIGHT, CLAMP, REACHES, COMPARE, SELECT, LOOKUP, MULTIPLY = range(11)
#: The columns of a program. Operands run from `OPERANDS` to `END` in a table of their own.
KIND, SLOT, OPERANDS, END, REGISTERS, DEPTH = range(6)
#: The handshake's counters.
CLOCK, MOVES, OFFERING, SENT, RECEIVED, RESETS = range(6)


@kernel
def handshake(
    state: Any, filled: Any, pattern: Any, resets: Any, taken: Any, pins: Any, fed: Any
) -> int:
    """Step the stages' flags `filled` until `pins` is full or all rows are out. Gives the clocks.

    `fed` gets the row at the input on each clock, and `taken` the move that gave each row.
    """
    stages, rows, clocks = len(filled), len(taken), 0
    while clocks < len(pins) and state[RECEIVED] < rows:
        wish = pattern[state[CLOCK] & len(pattern) - 1]
        offer = state[SENT] < rows and (state[OFFERING] != 0 or wish & S_VALID != 0)
        # The flags are a ring, in which the last stage's place becomes the first's.
        place = state[MOVES] % max(stages, 1)
        valid = filled[place] != 0 if stages else offer
        advance = wish & M_READY != 0 or not valid
        reset = state[CLOCK] == resets[state[RESETS]]
        driven = S_VALID * offer + (wish & M_READY) + RESET * reset
        pins[clocks] = driven + S_READY * advance + M_VALID * valid
        fed[clocks] = min(state[SENT], rows - 1)
        state[OFFERING] = offer and not advance
        if advance:
            if valid:
                taken[state[RECEIVED]] = state[MOVES]
                state[RECEIVED] += 1
            if stages:
                filled[place] = offer
            state[SENT] += offer
            state[MOVES] += 1
        if reset:
            filled[:] = 0
            state[OFFERING] = state[SENT] = state[RECEIVED] = 0
            state[RESETS] += 1
        state[CLOCK] += 1
        clocks += 1
    return clocks


@kernel
def step(
    program: Any,
    numbers: Any,
    operands: Any,
    entries: Any,
    registers: Any,
    slots: Any,
    lead: int,
    inputs: Any,
    seen: Any,
) -> None:
    """Move the pipeline once for each column of `inputs[input][move]`.

    `operands` has a slot, a lag and a width in each row. If `seen[register][move]` has any rows,
    it gets each register's value before each move.
    """
    count = inputs.shape[1]
    for node in range(len(program)):
        kind, at, end = program[node, KIND], program[node, OPERANDS], program[node, END]
        p, q, r, half, mask = numbers[node]
        slot = slots[program[node, SLOT]]
        out = slot[lead:]
        # A node with fewer operands sees those of its neighbours, and ignores them.
        a = slots[operands[at, 0], lead - operands[at, 1] :]
        b = slots[operands[at + 1, 0], lead - operands[at + 1, 1] :]
        c = slots[operands[at + 2, 0], lead - operands[at + 2, 1] :]
        if kind == ADD and end - at == 2:
            for t in range(count):
                out[t] = (a[t] + (((b[t] ^ q) + r) << p) + half & mask) - half
        elif kind == LOOKUP:
            out[:count] = 0
            for k in range(end - 1, at - 1, -1):
                a, width = slots[operands[k, 0], lead - operands[k, 1] :], int(operands[k, 2])
                for t in range(count):
                    out[t] = out[t] << width | a[t] & (1 << width) - 1
            for t in range(count):
                out[t] = entries[p + out[t]]
        else:
            for t in range(count):
                if kind == ADD:
                    value = a[t] + (((b[t] ^ q) + r + c[t]) << p)
                elif kind == AFFINE:
                    value = ((a[t] ^ q) << p) + r
                elif kind == RIGHT:
                    value = a[t] >> p
                elif kind == CLAMP:
                    value = min(max(a[t], p), q)
                elif kind == REACHES:
                    value = 1 if a[t] >= p else 0
                elif kind == COMPARE:
                    value = 1 if a[t] >= b[t] else 0
                elif kind == SELECT:
                    value = b[t] if a[t] else c[t]
                elif kind == MULTIPLY:
                    value = a[t] * b[t]
                else:
                    value = inputs[p, t] if kind == INPUT else p
                out[t] = (value + half & mask) - half
        first = program[node, REGISTERS]
        for k in range(program[node, DEPTH]):
            slot[lead - 1 - k] = registers[first + k]
        for k in range(program[node, DEPTH]):
            registers[first + k] = slot[lead + count - 1 - k]
            for t in range(count if len(seen) else 0):
                seen[first + k, t] = slot[lead + t - 1 - k]
