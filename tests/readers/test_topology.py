import numpy as np
import pytest

from macsim.arch.gemm import Gemm, Window
from macsim.errors import MacsimError
from macsim.readers import topology
from macsim.readers.topology import read_topology

HEADER = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter"
CONV = f"{HEADER}, Strides,\n"
PRODUCTS = (Gemm("fc 1", 1024, 32, 16), Gemm("fc2", 7, 480, 9))
CONVOLUTION = Gemm("c", 20, 6, 30, window=Window(11, 8, 3, 2, 5, 2))


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "net.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_topology(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "Layer,M,N,K,\nfc 1,1024,32,16,\nfc2,7,480,9,\n",
        "Layer, M, N, K\r\nfc 1, 1024, 32, 16\r\nfc2, 7, 480, 9",
        "Layer,M,N,K\rfc 1,1024,32,16\rfc2,7,480,9",
        "fc 1,1024,32,16,\nfc2,7,480,9,\n",
        "\ufefffc 1 ,\xa01024 , 32 , 16\n\tfc2 , 7 , 480 , 9",
        "k;LAYER NAME;m;n\n16;fc 1;1024;32\n9;fc2;7;480",
        "Layer\tM\tK\tN\t\nfc 1\t1024\t16\t32\t\nfc2\t7\t9\t480\t",
        'Layer M N K\n"fc 1"  1024 32 16\nfc2 7   480 9',
        "# Layer,K,N,M\nfc 1,16,32,1024\nfc2,9,480,7",
        "My net\nSaved, 2024\n\nLayer,M,N,K\n,,,,\nfc 1,1024,32,16\nDecoder,,,\nfc2,7,480,9",
        "Layer,M,N,K\n#old,1,2,3\nfc 1,1024,32,16,#big, 2:4\n// gone\nfc2,7,480,9 # small",
        "Layer,M,N,K,MACs,Note\nfc 1,1024,32,16,524288,big\nfc2,7,480,9,,",
        "Layer,M,N,K,Sparsity,\nfc 1,1024,32,16,1:1,\nfc2,7,480,9,4:4,",
        '"Layer","M","N","K"\n"","","",""\n"fc 1","1.024E+03","32.0","16"\nfc2,7,480,9',
        "Layer,M,N,K\nfc 1,1024,32,16\nLayer,N,M,K\nfc2,480,7,9",
        "what,tokens,outputs,inputs\nfc 1,1024,32,16\nfc2,7,480,9",
    ],
)
def test_products_as_people_save_them(read, text):
    assert read(text) == PRODUCTS


@pytest.mark.parametrize(
    "text",
    [
        CONV + "c,11,8,3,2,5,6,2,",
        "c,11,8,3,2,5,6,2",
        "what,y,x,r,s,c,f,u,outputs\nc,11,8,3,2,5,6,2,20",
        CONV + "c,11,8,3,2,5,6,2,2",
        CONV + "c,11,8,3,2,5,6,2,1:1,",
        CONV + "c,11,8,3,2,5,6,2,first layer",
        CONV.replace("IFMAP Height", "IFMAP Width") + "c,11,8,3,2,5,6,2,",
        f"{HEADER}, Strides,,,Eh,Ew\nc,11,8,3,2,5,6,2,,,5,4",
        f"{HEADER}, Strides, Outputs\nc,11,8,3,2,5,6,2,20",
        f"{HEADER}, Strides, Batch Size,\nc,11,8,3,2,5,6,2,1,",
        "name,type,stride,filters,channels,width,height,kh,kw\nc,conv,2,6,5,8,11,3,2",
    ],
)
def test_convolutions_as_people_save_them(read, text):
    assert read(text) == (CONVOLUTION,)


def test_names_may_be_numbers_or_absent(read):
    assert read("Layer,M,N,K\n1,256,128,204") == (Gemm("1", 256, 128, 204),)
    assert read("1,256,128,204") == (Gemm("1", 256, 128, 204),)
    assert read("N,M,K\n2,3,4") == read("3,2,4") == (Gemm("layer0", 3, 2, 4),)


def test_a_name_holds_no_control_characters(read):
    assert read("a\x1b[2Jb,1,2,3")[0].name == "a [2Jb"


@pytest.mark.parametrize("header", [CONV, "", f"{HEADER}, Stride height, Stride width,\n"])
def test_a_second_stride_runs_across(read, header):
    (layer,) = read(header + "c,11,8,3,2,5,6,2,3,")
    assert (layer.window.positions, layer.m, layer.inputs) == ((5, 3), 15, 11 * 6 * 5)


def test_a_depthwise_layer_has_its_filters_for_each_channel(read):
    deep, plain = read(CONV + "c_DP,11,8,3,2,5,2,2,\nmidpoint,11,8,3,2,5,2,2,")
    assert (deep.groups, deep.m, deep.n, deep.k, deep.window.channels) == (5, 20, 2, 6, 1)
    assert (plain.groups, plain.k) == (1, 30)
    assert read("DP,4,5,6") == (Gemm("DP", 4, 5, 6),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Layer,M,N,K,Sparsity,\n\nfc,3,5,16,3:4,", r"line 3: N:M sparsity \(3:4\) is not"),
        ("fc,3,5,16,02:04:00", "line 1: N:M sparsity"),
        (CONV + "c,11,8,3,2,5,6,2,2:4", "line 2: N:M sparsity"),
        (CONV + "c,11,8,3,2,5,6,2,2,2:4,", "line 2: N:M sparsity"),
        ("Layer,M,N,K,Sparsity\nfc,3,5,16,0.5", "line 2: '0.5' is no N:M sparsity ratio"),
        ("fc,3,5,16,5:4", "line 1: '5:4' is no N:M"),
        (f"{HEADER}, Strides, Batch\nc,11,8,3,2,5,6,2,8", "line 2: a batch size of 8 is not"),
        (f"{HEADER}, Strides, Padding\nc,11,8,3,2,5,6,2,1", "line 2: a padding of 1 is not"),
        (CONV + "c,1,B,1,1,H,H,1,", "line 2: input width is 'B'"),
        (CONV + "c,1,1,1, ,1 2,2,1,", "line 2: filter width is missing"),
        (CONV + "c,2,8,3,2,5,6,1,", "line 2: the 3x2 filter is larger than the 2x8 input"),
        (CONV + "c,11,8,3,2,5,6,0,", "line 2: stride must be a whole number from 1"),
        (CONV + "c,4,5,6,", "line 2: filter width is missing"),
        ("c,11,8,3,2,5,6,2\nd,11,8,3", "line 2: filter width is missing"),
        ("Layer,M,N,K\nc,11,8,3,2,5,6,2", "line 2: this row has more sizes"),
        ("fc,4,5\nfc,4,5,6", "line 1: this row has too few sizes"),
        ("Layer,M,N,K\nfc,B,H,D", "line 2: M is 'B'"),
        ("Layer,M,N,K\nfc,#REF!,5,6", "line 2: M is '#REF!'"),
        ("Layer,M,N,K\nfc,#4,5,6", "line 2: M is missing"),
        ("Layer,M,N,K\nfc,4.5,5,6", "line 2: M must be a whole number"),
        ("Layer,M,N,K\nfc,-4,5,6", "line 2: M must be a whole number"),
        ("Layer;M;N;K\nfc;1.000;5;6", "line 2: M is '1.000'"),
        ("a,1,2,3\nb,1,2,3\nc;1;2;3", "line 3: M is missing"),
        ("a,1,2,3\nTotal,1,2,3", "line 2: 'Total' looks like a row of sums"),
        ("Layer,N,M,depth\nfc,4,5,6", "line 2: the header has N out of its usual place"),
        ("fc,1000000000,1000000000,1000", "line 1: fc has 1.0e.21 multiplications"),
        (f"fc,{'9' * 5000},1,1", "line 1: "),
        ("Layer,M,N,K,\n", "it has no layers"),
        ("\n,,,\n", "it has no layers"),
        ("fc,1,2,3".encode("utf-16"), "this is not UTF-8"),
        ("x" * 200_000, "this is not a table"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_bad_file_is_named_with_its_line(read, text, message):
    with pytest.raises(MacsimError, match=f"net.csv: {message}"):
        read(text)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(topology, "MAX_ROWS", 3)
    assert len(read("fc,1,2,3\n\n" * 3)) == 3
    with pytest.raises(MacsimError, match="more than 3 rows"):
        read("fc,1,2,3\n" * 4)
    with pytest.raises(MacsimError, match="over 16 MiB"):
        read(" " * (topology.MAX_BYTES + 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Gemm("g", 0, 1, 1),
        lambda: Gemm("g", 1, 1.5, 1),
        lambda: Gemm("g", 1, 1, 1, groups=-1),
        lambda: Window(4, 4, 3, 5, 1),
        lambda: Window(4, 4, 3, 3, 1, 1, 0),
    ],
)
def test_shapes_made_in_python_are_checked_too(make):
    with pytest.raises(MacsimError):
        make()


def test_numpy_sizes_do_not_wrap():
    assert Gemm("g", *np.full(3, 4096, np.int32)).macs == 2**36


def test_scalesims_own_topologies(corpus):
    layers = {}
    for path in (corpus / "arrays").glob("*__*.csv"):
        if path.name.startswith("sparsity"):
            with pytest.raises(MacsimError, match="line 2: N:M sparsity"):
                read_topology(path)
        else:
            layers[path.stem] = read_topology(path)
            rows = path.read_text("utf-8").splitlines()[1:]
            assert len(layers[path.stem]) == sum(bool(row.strip(", ")) for row in rows)
    first = layers["conv_nets__Resnet50"][0]
    assert (first.name, first.m, first.n, first.k) == ("Conv1", 109 * 109, 64, 147)
