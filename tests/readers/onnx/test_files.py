import onnx
import pytest

from macsim import MacsimError
from macsim.readers.onnx import read_onnx
from tests.readers.onnx.graphs import Graph


@pytest.fixture
def graph():
    graph = Graph()
    graph.dense(4, 3)
    return graph


@pytest.fixture
def split(graph, tmp_path):
    """A model with its weights in a file of their own."""
    (folder := tmp_path / "split").mkdir()
    return graph.save(folder, save_as_external_data=True, location="w.data", size_threshold=0)


def test_weights_in_their_own_file(graph, split, tmp_path):
    assert read_onnx(split) == read_onnx(graph.save(tmp_path))


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.onnx", tmp_path):
        with pytest.raises(MacsimError, match="cannot read the file"):
            read_onnx(path)


def test_a_file_cut_anywhere(graph, tmp_path):
    content = (path := graph.save(tmp_path)).read_bytes()
    # The last entry names an operator set that this graph does not use.
    for size in range(content.rindex(b"ai.onnx.ml") - 4):
        path.write_bytes(content[:size])
        with pytest.raises(MacsimError, match="truncated" if size else "empty"):
            read_onnx(path)


def test_a_short_or_missing_weights_file(split):
    weights = split.with_name("w.data")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(MacsimError, match=r"'w\.data'.* bytes but needs"):
        read_onnx(split)
    weights.unlink()
    with pytest.raises(MacsimError, match=r"'w\.data'.* is missing"):
        read_onnx(split)


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_a_weights_file_outside_the_folder(split, tmp_path, how):
    moved = split.with_name("w.data").rename(tmp_path / "w.data")
    split.with_name("link").symlink_to(moved)
    proto = onnx.load(split, load_external_data=False)
    location = {"relative": "../w.data", "absolute": str(moved), "link": "link"}[how]
    proto.graph.initializer[0].external_data[0].value = location
    split.write_bytes(proto.SerializeToString())
    with pytest.raises(MacsimError, match="outside the model's folder"):
        read_onnx(split)


def test_a_tensor_with_too_little_data(graph, tmp_path):
    graph.stored[0].raw_data = graph.stored[0].raw_data[:-4]
    with pytest.raises(MacsimError, match="'c0' do not fill"):
        read_onnx(graph.save(tmp_path))
