"""Replays input ports on a SystolicArray, and reads back every register on every clock."""

import subprocess

import numpy as np
from amaranth.hdl import Value

from macsim.hdl import to_verilog
from tests.hdl.simulation import simulate


def stimulus(rng, array, ports):
    """Each input port's bits on each clock, with noise wherever the protocol ignores it."""
    running, clocks = ports["en"] == 1, len(ports["en"])
    beat = running & (ports["rows"] > 0)
    taken = {"en": True, "rows": running, "columns": running, "load": running, "rule": running}
    words = {}
    for name, member in array.signature.members.items():
        if name.startswith("y"):
            continue
        port = getattr(array, name)
        if name in ("left", "top", "bias"):
            bits = len(port[0])
            bipolar = name != "bias" and array.formats[name].bipolar
            parts = [
                (
                    np.maximum(ports[f"{name}{k}"], 0) if bipolar else ports[f"{name}{k}"],
                    beat & (ports["first"] == 1)
                    if name == "bias"
                    else running & (k < ports["rows" if name == "left" else "columns"]),
                )
                for k in range(member.shape.length)
            ]
        else:
            bits, parts = len(port), [(ports[name], taken.get(name, beat))]
        words[name] = np.zeros(clocks, object)
        for k, (codes, used) in enumerate(parts):
            noise = rng.integers(0, 2**62, clocks).astype(object)
            words[name] += np.where(used, codes.astype(object), noise) % 2**bits << k * bits
    return words


def probes(array):
    """Each signal's name in a trace, with its path in the Verilog and its Amaranth value."""
    bits = array.format.bits
    found = {"y_valid": ("y_valid", array.y_valid)}
    for k in range(array.timing.outputs):
        found[f"y{k}"] = (
            f"y[{k * bits} +: {bits}]" if len(array.y.as_value()) > 1 else "y",
            array.y[k],
        )
    for r, row in enumerate(array.cells):
        for c, cell in enumerate(row):
            for name, signal in cell.registers.items():
                found[f"cell{r}_{c}_{name}"] = f"cell{r}_{c}.{name}", signal
    return found


def in_amaranth(array, words):
    seen = {name: [] for name in probes(array)}

    async def testbench(context, reset):
        watched = [value for _, value in probes(array).values()]
        for clock in range(len(words["en"])):
            for name, codes in words.items():
                port = reset if name == "rst" else Value.cast(getattr(array, name))
                context.set(port, codes[clock])
            _, _, *codes = await context.tick().sample(*watched)
            for column, code in zip(seen.values(), codes, strict=True):
                column.append(code)

    simulate(array, testbench)
    return seen


def in_icarus(array, words, folder, tool, edit=lambda verilog: verilog):
    widths = {name: len(Value.cast(getattr(array, name))) for name in words}
    shown = [
        f"$signed(dut.{path})" if value.shape().signed else f"dut.{path}"
        for path, value in probes(array).values()
    ]
    lines = ["module bench;", "reg clk = 0;"]
    lines += [f"reg [{bits - 1}:0] {name};" for name, bits in widths.items()]
    wires = ", ".join(f".{name}({name})" for name in words)
    lines += [f"macsim_top dut(.clk(clk), .rst(1'b0), {wires});", "task tick; begin #1;"]
    lines += [f'$write("%0d ", {probe});' for probe in shown]
    lines += ["$display; clk = 1; #1 clk = 0; end endtask", "initial begin"]
    for clock in range(len(words["en"])):
        lines += [f"{name} = {widths[name]}'h{words[name][clock]:x};" for name in words] + ["tick;"]
    (folder / "bench.v").write_text("\n".join([*lines, "end", "endmodule", ""]))
    (folder / "top.v").write_text(edit(to_verilog(array)))
    for command in ([tool("iverilog"), "-g2005", "bench.v", "top.v"], [tool("vvp"), "a.out"]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    table = [[int(code) for code in line.split()] for line in done.stdout.splitlines()]
    return dict(zip(probes(array), map(list, zip(*table, strict=True)), strict=True))


def differences(seen, expected):
    """`(clock, signal)` wherever the two differ, earliest first. `y` counts while it is valid."""
    assert {name for name in expected if name.startswith("cell")} < set(seen)
    found = []
    for name, codes in seen.items():
        pairs = enumerate(zip(codes, expected[name].tolist(), strict=True))
        counts = expected["y_valid"] if name[0] == "y" and name != "y_valid" else [1] * len(codes)
        found += [
            (clock, name) for clock, (ours, theirs) in pairs if counts[clock] and ours != theirs
        ]
    return sorted(found)
