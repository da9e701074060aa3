"""One clock of a batch in the systolic engine: from the banks, through the array, and back."""

from typing import Any

from macsim.cycle.output import finish
from macsim.cycle.systolic_engine_state import Machine, Sizes
from macsim.cycle.systolic_state import FIRST, LAST, LOAD, SWAP, Cells, Grid
from macsim.cycle.systolic_step import Beat, clock, y_at
from macsim.cycle.vector_defects import drained
from macsim.cycle.walk import ADDRESS, FILL, advance, in_padding
from macsim.kernels.jit import inline


@inline
def sequence(m: Machine, s: Sizes, g: Grid, r: Any) -> None:
    """Issue this clock's read and beat, and move the sequencer on."""
    now = m.issued[r.clock & s.mask]
    now.reading = now.rows = now.flags = now.rule = now.next_bias = 0
    if not r.running:
        return
    plan = m.plans[r.layer]
    last_fold, last_step = r.fold == plan.folds - 1, r.beat == plan.steps - 1
    final = last_fold and r.passes == plan.passes - 1
    inputs = plan.last_inputs if last_fold else plan.inputs
    if r.beat < inputs:
        now.reading, now.used_from, now.used_to = 1, r.used_from, r.used_to
        address = (2 if r.layer else r.half) * s.inputs + m.walk[ADDRESS]
        now.source = (s.fills_at + m.walk[FILL] if in_padding(m.walk) else address) * s.lanes
        now.target = r.gathering + r.beat
        advance(m.walk)
        r.reads_until = r.clock + 1 + (s.lanes - 1) * s.skew
        if r.layer == 0 and final and r.beat == inputs - 1:
            r.release_at, r.release_rows = r.reads_until - 1, r.used_to - r.used_from
    if r.beat < plan.steps:
        if g.keeps_sums:
            now.rows, now.flags = g.rows, FIRST * (r.beat == 0) + LAST * last_step
        else:
            now.rows = inputs
            now.flags = FIRST * (r.fold == 0) + LAST * last_fold + (LOAD + SWAP) * (r.beat == 0)
        now.rule, now.left_at = plan.rule, (2 * g.rows * r.beat + r.gathering) * s.skew
        now.next_bias = now.flags & FIRST != 0 and (last_step or not s.skew)
        r.awake_until = r.clock + s.lead + s.settle + 1

    r.beat += 1
    if r.beat == (plan.last_period if final else plan.period):
        r.beat, r.fold, r.gathering = 0, r.fold + 1, g.rows - r.gathering
        if last_fold:
            r.fold, r.passes = 0, r.passes + 1
        if final:
            r.passes, r.layer = 0, r.layer + 1
            if r.layer == s.layers:
                r.layer = r.running = 0


@inline
def read(m: Machine, s: Sizes, g: Grid, r: Any) -> None:
    """Each lane that is reading takes a code from its banks, or 0 if it holds no row."""
    if s.skew:
        for lane in range(s.lanes):
            then = m.issued[r.clock - lane & s.mask]
            if then.reading:
                used = then.used_from <= lane < then.used_to
                m.operands[2 * g.rows * lane + then.target] = m.banks[then.source + lane] * used
    else:
        now = m.issued[r.clock & s.mask]
        source, start, stop = now.source, now.used_from, now.used_to
        for lane in range(s.lanes):
            m.operands[lane] = m.banks[source + lane] * ((start <= lane) & (lane < stop))


@inline
def _next_run(runs: Any, layers: int, layer: int, visit: int) -> tuple[int, int, int]:
    """The place, layer and visit that follow the end of a run."""
    visit += 1
    if visit == runs[layer].visits:
        layer, visit = 0 if layer == layers - 1 else layer + 1, 0
    return runs[layer].start, layer, visit


@inline
def feed(a: Cells, g: Grid, m: Machine, s: Sizes, r: Any) -> None:
    """Clock the array, on what was fetched in the clock before."""
    fetched, beat = m.issued[r.clock - 1 & s.mask], m.issued[r.clock - 1 - s.lead & s.mask]
    weights = s.weights_at + r.weight_at
    ports = Beat(
        beat.rows,
        g.columns * fetched.reading,
        beat.flags & ~LOAD | fetched.flags & LOAD,
        beat.rule,
        weights if g.swapped else beat.left_at,
        0 if g.swapped else weights,
        r.bias_at,
        1 - g.swapped,
    )
    clock(a, g, r.tick, ports, m.operands, m.operands, m.biases)
    r.tick += 1
    r.weight_at += g.rows * (beat.rows != 0) if g.swapped else g.columns * fetched.reading
    if r.weight_at == m.weight_runs[r.weight_layer].end:
        following = _next_run(m.weight_runs, s.layers, r.weight_layer, r.weight_visit)
        r.weight_at, r.weight_layer, r.weight_visit = following
    r.bias_at += s.burst * beat.next_bias
    if r.bias_at == m.bias_runs[r.bias_layer].end:
        following = _next_run(m.bias_runs, s.layers, r.bias_layer, r.bias_visit)
        r.bias_at, r.bias_layer, r.bias_visit = following


@inline
def collect(a: Cells, g: Grid, m: Machine, s: Sizes, r: Any) -> None:
    """Send the array's finished sums through the lanes' output stages.

    They are one neuron of every lane, or under `ws` a pass's neurons of the lane `y_place`.
    """
    plan, y = m.plans[r.y_layer], y_at(g, r.tick)
    leaves, left = r.clock + s.skew + s.output_latency, plan.neurons - r.y_neuron
    neurons = min(s.burst if s.skew else 1, left)
    at = after = s.table_start + r.table_at
    given = False
    for k in range(neurons if s.skew else s.lanes * (left > 0)):
        total = a.pool[y + k] + 0
        if s.damaged:
            total = drained(m, r.y_layer, total)  # type: ignore[arg-type]
        lane = r.y_place if s.skew else k
        code, after, given = finish(m.table, after if s.skew else at, total, lane)
        m.finished[(leaves + k * s.skew & s.mask) * s.lanes + lane] = code

    final = r.y_layer == s.layers - 1
    if given and (r.y_place == 0 or not s.skew):
        start = plan.writes + final * r.result_half * s.results
        for k in range(neurons):
            due = m.due[leaves + k & s.mask]
            due.address = (start + r.y_output) * s.lanes
            r.y_output += 1
            due.ends = final and r.y_output == plan.outputs
        r.writes_until = leaves + s.burst + s.lanes
    r.y_place += 1
    pass_ends = r.y_place == (s.lanes if s.skew else s.burst)
    if pass_ends or not s.skew:
        r.y_neuron += neurons
        r.table_at = 0 if after == s.table_size else after - s.table_start
    if pass_ends:
        r.y_place = 0
        if r.y_neuron == plan.neurons:
            r.y_neuron, r.y_sweep = 0, r.y_sweep + 1
        if r.y_sweep == plan.sweeps:
            r.y_sweep, r.y_output, r.y_layer = 0, 0, 0 if final else r.y_layer + 1
            r.result_half ^= final


@inline
def write(m: Machine, s: Sizes, r: Any) -> int:
    """Each output stage's code goes to its lane's banks. Returns 1 if that ends a batch."""
    codes = (r.clock & s.mask) * s.lanes
    last = m.due[r.clock - (s.lanes - 1) * s.skew & s.mask]
    if s.skew:
        for lane in range(s.lanes):
            address = m.due[r.clock - lane & s.mask].address
            if address:
                m.banks[address + lane] = m.finished[codes + lane]
    elif last.address:
        address = last.address
        for lane in range(s.lanes):
            m.banks[address + lane] = m.finished[codes + lane]
    ends = last.ends
    last.address = last.ends = 0
    return int(ends)
