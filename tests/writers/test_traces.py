import numpy as np
import pytest
from vcd.reader import TokenKind, tokenize

from macsim import Format, MacsimError
from macsim.writers.traces import write_trace

CLOCKS = range(5, 25)


@pytest.fixture
def signals(rng):
    formats = {"left0": Format(8), "valid": Format(1, signed=False), "acc": Format(64)}
    names = {"left0": formats.pop("left0")}
    names |= {f"cell{r}_{c}_{k}": v for r in (0, 10) for c in range(30) for k, v in formats.items()}
    return {
        name: (format, rng.integers(format.min, format.max, 10, endpoint=True).repeat(2))
        for name, format in names.items()
    }


def test_a_waveform_holds_every_code_under_its_cell(tmp_path, signals):
    write_trace(tmp_path / "t.vcd", CLOCKS, signals)
    scope, names, now, seen = [], {}, {}, {}
    with (tmp_path / "t.vcd").open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.SCOPE:
                scope.append(token.scope.ident)
            elif token.kind is TokenKind.UPSCOPE:
                scope.pop()
            elif token.kind is TokenKind.VAR:
                names[token.var.id_code] = ".".join([*scope, token.var.reference])
            elif token.kind in (TokenKind.CHANGE_VECTOR, TokenKind.CHANGE_SCALAR):
                now[names[token.data.id_code]] = int(token.data.value)
            elif token.kind is TokenKind.CHANGE_TIME and token.time_change % 10:
                seen[token.time_change // 10] = dict(now)
    assert list(seen) == list(CLOCKS)
    for name, (format, codes) in signals.items():
        cell, _, register = name.rpartition("_")
        path = f"macsim.row{cell[4:].split('_')[0]}.{cell}.{register}" if cell else f"macsim.{name}"
        wanted = [code % 2**format.bits for code in codes.tolist()]
        assert [values[path] for values in seen.values()] == wanted


@pytest.mark.parametrize("name", ["t.csv", "t.vcd"])
def test_an_arrays_trace_replaces_only_a_trace(tmp_path, signals, name):
    write_trace(tmp_path / name, CLOCKS, signals)
    write_trace(tmp_path / name, CLOCKS, signals)
    (tmp_path / name).write_text("clock,volts\n0,1\n")
    with pytest.raises(MacsimError):
        write_trace(tmp_path / name, CLOCKS, signals)
    assert np.loadtxt(tmp_path / name, delimiter=",", skiprows=1).tolist() == [0, 1]
