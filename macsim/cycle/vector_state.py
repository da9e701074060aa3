"""What the vector unit's cycle model holds: its sizes, its registers and its memories."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.cycle.lanes import GROUP


def _record(names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names.split()], align=True)


#: The engine's control registers, then the source's and the sink's.
REGISTERS = _record(
    "layer fold beat idle weight_address bias_address head position tail drain_at drain_count "
    "drain_tag drain_fold table_at row_at write_at skid_tag skid_code "
    "clock tick offering sent rows_issued received rows_received resets"
)
#: A `LayerPlan`, with its rule spelled out, and where a visit's words start and end.
PLAN = _record(
    "folds beats last_lanes lead gap reads writes "
    "shift positive negative odd limited wraps low high "
    "group_folds weights weights_end biases biases_end"
)
#: The columns of a trace, which go on with the beat's inputs and then the accumulators.
TRACED = ("pins", "issue", "layer", "fold", "beat", "weight_address", "code", "last")


class Sizes(NamedTuple):
    stride: int  #: lanes, padded to whole groups
    width: int
    lossy: int  #: some layer rounds or limits its sums
    recording: int
    stalls: int  #: the traffic is not simply full speed
    mac_latency: int
    sums_mask: int
    walks: int  #: some layer is a convolution
    walker_size: int
    row_words: int  #: the words of a row, if the first layer waits for them all; else 0
    lanes: int
    layers: int
    bias_size: int
    table_start: int
    table_size: int
    outputs_mask: int
    reducer: int  #: a kernel's step for a softmax or an argmax, or 0
    reducer_constants: int
    reducer_latency: int
    reducer_outputs: int
    input_size: int
    pattern_mask: int
    pins_mask: int
    input_words: int
    output_latency: int
    rows: int
    trace_start: int


#: The first sizes of a unit of up to 16 plain lanes, run at full speed.
USUAL = (GROUP, 1, 0, 0, 0, 3, 3)


class Machine(NamedTuple):
    """Every memory and register file, as flat arrays."""

    registers: NDArray[np.void]
    plans: NDArray[np.void]
    walker: NDArray[np.int64]
    fills: NDArray[Any]
    weights: NDArray[Any]
    biases: NDArray[Any]
    table: NDArray[np.int64]
    ring: NDArray[Any]
    activations: NDArray[Any]
    tags: NDArray[np.int64]
    sums: NDArray[Any]
    accumulators: NDArray[Any]
    drain: NDArray[Any]
    results: NDArray[np.int64]
    outputs: NDArray[np.int64]
    row: NDArray[np.int64]  #: `[0]` holds the codes that a reducer has taken, and `[1]` its answer
