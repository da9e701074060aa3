"""Where the cycle model keeps what a systolic engine has around its array.

    banks[address][lane]    | inputs, two halves | activations | fills | results, two halves |
    operands                | x as the array's edge takes it | weights[word][place] |

Registers that only delay are rings, whose row is `clock & mask`:

    issued[clock]           the sequencer's outputs then, which later lanes and the array follow
    due[clock]              where lane 0 writes then, or 0, and whether that ends a batch
    finished[clock][lane]   the output stage's last register then
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.arch import SystolicSchedule
from macsim.arch.walk import fill_table
from macsim.cycle.output import output_table
from macsim.cycle.systolic_state import Cells, record
from macsim.cycle.vector_defects import exit_spans
from macsim.cycle.walk import walker
from macsim.fixed.arrays import Codes

#: A line each for the intake, the sequencer, the array's feed, the collector, the way out, and
#: then the source and the sink.
REGISTERS = record(
    "element write_lane write_half held waiting first_lane input_half release_at release_rows "
    "running layer passes fold beat half used_from used_to gathering reads_until "
    "tick awake_until weight_at weight_layer weight_visit bias_at bias_layer bias_visit "
    "y_layer y_sweep y_neuron y_output y_place table_at result_half writes_until "
    "taken finished newest read_half read_lane result pause flowed row_at "
    "skid_tag skid_code "
    "clock offering sent rows_started received rows_received resets batches collecting"
)
#: A `FoldPlan`, with its addresses as rows of `banks`.
PLAN = record(
    "sweeps passes folds steps inputs last_inputs neurons outputs period last_period writes rule"
)
#: A layer's run of weights or biases, which it reads at each visit.
RUN = record("start end visits")
#: `reading` lanes take `source` of `banks` to `target` of `operands`. The rest is for the array.
ISSUED = record("reading source target used_from used_to rows flags rule left_at next_bias")
DUE = record("address ends")
#: A batch that started, and how many clocks of sums it gave before any reset.
BATCH = record("row lane rows given")
#: The columns of a trace, before those of the cells.
TRACED = ("pins", "running", "issue", "layer", "pass", "fold", "beat", "summed", "code", "last")


class Sizes(NamedTuple):
    lanes: int
    skew: int
    inputs: int
    layers: int
    mask: int
    lead: int
    burst: int
    settle: int  #: clocks after its last operand in which the array can still change
    weights_at: int
    fills_at: int
    table_start: int
    table_size: int
    output_latency: int
    damaged: int
    sums: int  #: clocks of sums in a batch
    results: int
    results_at: int
    pause: int
    outputs_mask: int
    reducer: int  #: a kernel's step for a softmax or an argmax, or 0
    reducer_constants: int
    reducer_latency: int
    reducer_outputs: int
    rows: int
    pattern_mask: int
    pins_mask: int
    recording: int
    trace_start: int


class Machine(NamedTuple):
    """Every memory and register file outside the array, as flat arrays."""

    registers: NDArray[np.void]
    plans: NDArray[np.void]
    walk: NDArray[np.int64]
    banks: NDArray[np.int64]
    operands: NDArray[Any]
    biases: NDArray[Any]
    weight_runs: NDArray[np.void]
    bias_runs: NDArray[np.void]
    table: NDArray[np.int64]
    exits: NDArray[np.int64]  #: as in `Damage`
    issued: NDArray[np.void]
    due: NDArray[np.void]
    finished: NDArray[np.int64]
    last_lanes: NDArray[np.int64]  #: of the batch in each half of the results
    outputs: NDArray[np.int64]  #: a ring of tags and codes, after any softmax or argmax
    row: NDArray[np.int64]  #: `[0]` holds the codes that a reducer has taken, and `[1]` its answer
    batches: NDArray[np.void]


def _runs(schedule: SystolicSchedule, layers: list[Codes]) -> NDArray[np.void]:
    ends = np.cumsum([0, *(words.size for words in layers)]).tolist()
    visits = (walk.visits for walk in schedule.walks)
    return np.array(list(zip(ends[:-1], ends[1:], visits, strict=True)), RUN)


def power_up(
    schedule: SystolicSchedule, cells: Cells, batches: int
) -> tuple[Machine, dict[str, int]]:
    """The machine around `cells`, with room to log `batches`, and the sizes that follow from it."""
    arch, flow, lanes, layers = schedule.arch, schedule.flow, schedule.batch, schedule.layers
    activations_at = 2 * flow.beats
    fills_at, fills = activations_at + schedule.activation_words, fill_table(schedule.walks)
    results_at = fills_at + len(fills)
    banks = np.zeros((results_at + 2 * flow.results, lanes), np.int64)
    banks[fills_at:results_at] = fills.reshape(-1, 1)
    plans = np.array([tuple(vars(plan).values()) for plan in schedule.plans], PLAN)
    plans["writes"] += activations_at
    plans["writes"][-1] = results_at

    # Under `ws` each lane gathers one fold's inputs while the array takes those of the fold before.
    weights_at = 2 * lanes * arch.rows if schedule.skew else lanes
    weights = schedule.layer_weights
    parts = [np.zeros(weights_at), *map(np.ravel, weights)]
    operands = np.concatenate(parts, dtype=cells.lines.dtype, casting="unsafe")
    table, table_start = output_table(layers, lanes)
    ring = 1 << (schedule.output_latency + schedule.burst + lanes + arch.rows + 2).bit_length()
    machine = Machine(
        registers=np.zeros(1, REGISTERS),
        plans=plans,
        walk=walker(schedule.walks),
        banks=banks.ravel(),
        operands=operands,
        biases=schedule.biases.astype(cells.sums.dtype).ravel(),
        weight_runs=_runs(schedule, weights),
        bias_runs=_runs(schedule, schedule.layer_biases),
        table=table,
        exits=exit_spans(schedule),
        issued=np.zeros(ring, ISSUED),
        due=np.zeros(ring, DUE),
        finished=np.zeros(ring * lanes, np.int64),
        last_lanes=np.zeros(2, np.int64),
        outputs=np.zeros(2 << (schedule.tail + 2).bit_length(), np.int64),
        row=np.zeros((2, flow.results + 1), np.int64),
        batches=np.zeros(batches, BATCH),
    )
    sides = arch.rows + arch.columns + max(arch.rows, arch.columns)
    return machine, {
        "lanes": lanes,
        "skew": schedule.skew,
        "inputs": flow.beats,
        "layers": len(layers),
        "mask": ring - 1,
        "lead": schedule.array.lead,
        "burst": schedule.burst,
        "settle": sides + schedule.array.stages + 2,
        "weights_at": weights_at,
        "fills_at": fills_at,
        "table_start": table_start,
        "table_size": len(table),
        "output_latency": schedule.output_latency,
        "sums": schedule.sums_per_batch,
        "results": flow.results,
        "results_at": results_at,
        "pause": flow.pitch - flow.results,
        "outputs_mask": len(machine.outputs) // 2 - 1,
    }
