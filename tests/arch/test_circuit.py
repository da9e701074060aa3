import pytest

from tests.arch.circuits import FAMILIES, expected, lowered, on_ports, probes, random_layer


@pytest.mark.parametrize("family", FAMILIES)
def test_layers_equal_the_golden_model_and_keep_their_ranges(family):
    for seed in range(FAMILIES.index(family), 360, 4):
        format, stages = random_layer(seed)
        circuit = lowered(format, stages, family, pipelined=seed % 7 < 2)
        rows = probes(format, stages[0])
        ports = on_ports(format, rows)
        assert circuit.evaluate(ports).tolist() == expected(stages, rows).tolist(), seed
        for node, values in zip(circuit.nodes, circuit.values(ports), strict=True):
            assert node.low <= values.min() <= values.max() <= node.high, (seed, node)
