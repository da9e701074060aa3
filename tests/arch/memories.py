"""Slow and obvious simulations of the memory system, which share no code with the closed forms."""

from collections import Counter, defaultdict
from itertools import product

from macsim.arch import Vector


def tiles(size, step):
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


def strips(gemm, arch):
    """Each strip's folds. A fold is its inputs, its weights, its sums, and whether it ends them."""
    m, n, k = range(gemm.m), range(gemm.n), range(gemm.k)
    if isinstance(arch, Vector):
        blocks = [[([i], js, k) for js in tiles(gemm.n, arch.lanes)] for i in m]
    elif arch.dataflow == "os":
        inner = tiles(gemm.m, arch.rows)
        blocks = [[(ms, js, k) for ms in inner] for js in tiles(gemm.n, arch.columns)]
    elif arch.dataflow == "ws":
        inner = tiles(gemm.k, arch.rows)
        blocks = [[(m, js, ks) for ks in inner] for js in tiles(gemm.n, arch.columns)]
    else:
        inner = tiles(gemm.k, arch.rows)
        blocks = [[(ms, n, ks) for ks in inner] for ms in tiles(gemm.m, arch.columns)]
    return [
        [
            ([*product(ms, ks)], [*product(ks, js)], [*product(ms, js)], ks[-1] == gemm.k - 1)
            for ms, js, ks in strip
        ]
        for strip in blocks
    ]


class Sram:
    """Keeps an element while there is room and it will be used again."""

    def __init__(self, size, width, accesses):
        self.room = float("inf") if size is None else size * 8 // 2 // width
        self.left, self.kept = Counter(accesses), set()

    def use(self, element):
        """Whether the element was here, and whether it stays."""
        found = element in self.kept
        self.left[element] -= 1
        if not self.left[element]:
            self.kept.discard(element)
        elif len(self.kept) < self.room:
            self.kept.add(element)
        return found, element in self.kept


def walk(gemm, arch, memory):
    """The counts of every fold of one group of a dense product, strip by strip."""
    order, widths = strips(gemm, arch), gemm.widths
    x, w, y = (
        Sram(size, width, [e for strip in order for fold in strip for e in fold[index]])
        for index, (size, width) in enumerate(
            zip(memory.sizes, (widths.x, widths.w, widths.acc), strict=True)
        )
    )
    started, counted = set(), []
    for strip in order:
        counted.append([])
        for inputs, weights, sums, ends in strip:
            count = Counter(input_reads=len(inputs), weight_reads=len(weights))
            count["x"] = sum(not x.use(e)[0] for e in inputs) * widths.x
            count["w"] = sum(not w.use(e)[0] for e in weights) * widths.w
            for element in sums:
                found, stays = y.use(element)
                back = element in started and not found
                count["output_writes"] += 1 + back
                count["back"] += back * widths.acc
                count["out"] += widths.y if ends else (not stays) * widths.acc
                started.add(element)
            counted[-1].append(count)
    return counted


def clocked(demands, memory):
    """The clocks taken by steps that each need (input, weight) bits and give output bits.

    Every clock, DRAM spends its bandwidth on the writes that wait, and then on reads in the order
    of need, as far ahead as the queues have room. A transfer lands `latency` clocks later.
    """
    room = [float("inf") if size is None else 4 * size for size in memory.sizes]
    reads = [[i, op, step[op]] for i, step in enumerate(demands) for op in (0, 1) if step[op]]
    held, landed, landing = [0, 0, 0], [0, 0], defaultdict(list)
    clock = step = read = unsent = 0
    while step < len(demands) or held[2]:
        budget = 8 * memory.bandwidth
        sent = min(budget, unsent)
        budget, unsent = budget - sent, unsent - sent
        landing[clock + memory.latency].append((2, sent))
        while read < len(reads):
            _, op, bits = reads[read]
            sent = min(budget, bits, room[op] - held[op])
            if not sent:
                break
            landing[clock + memory.latency].append((op, sent))
            budget, held[op], reads[read][2] = budget - sent, held[op] + sent, bits - sent
            read += sent == bits
        if step < len(demands):
            x, w, y = demands[step]
            if landed[0] >= x and landed[1] >= w and held[2] + y <= room[2]:
                landed = [landed[0] - x, landed[1] - w]
                held, unsent, step = [held[0] - x, held[1] - w, held[2] + y], unsent + y, step + 1
        for op, bits in landing.pop(clock, ()):
            if op == 2:
                held[2] -= bits
            else:
                landed[op] += bits
        clock += 1
    return clock
