import gzip
import struct

import numpy as np
import pytest

from macsim.errors import MacsimError
from macsim.readers.data import read_data

IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
X = np.arange(230, 254, dtype=np.uint8).reshape(4, 2, 3)
Y = np.array([7, 2, 1, 0], np.uint8)


def idx(array, code=8):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS),
        (IMAGES + ".gz", LABELS + ".gz"),
        (IMAGES + ".gz", LABELS),
        ("t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"),
        ("T10K-IMAGES.IDX3-UBYTE", LABELS + ".gz"),
        ("emnist-digits-test-images-idx3-ubyte.gz", "emnist-digits-test-labels-idx1-ubyte.gz"),
        ("images.idx", "labels.idx"),
    ],
)
def test_labels_are_found_beside_the_images(save, images, labels):
    save("train-labels-idx1-ubyte", idx(Y[::-1]))
    path = save(images, idx(X))
    assert read_data(path).y is None
    save(labels, idx(Y))
    data = read_data(path, inputs=6)
    assert (data.x.tolist(), data.y.tolist()) == (X.reshape(4, 6).tolist(), Y.tolist())
    assert data.x.dtype == np.uint8


@pytest.mark.parametrize(
    ("code", "dtype"), [(9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")]
)
def test_wider_values_are_big_endian(save, code, dtype):
    data = read_data(save("rows.idx", idx(np.array([[-3, 100]], dtype), code)))
    assert data.x.tolist() == [[-3, 100]]


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (idx(X)[:-1], idx(Y), "declares 24 bytes and holds 23"),
        (idx(X) + b"0", idx(Y), "declares 24 bytes and holds more"),
        (idx(X)[:6], idx(Y), "truncated or damaged"),
        (b"<html>Not found", idx(Y), "not a plain idx file"),
        (idx(X)[:4] + b"\xff" * 12, idx(Y), "the limit is"),
        (idx(X[:0]), idx(Y[:0]), "at least one row"),
        (idx(X[:, :1]), idx(Y), "3 values in a row.*takes 6"),
        (idx(X), idx(Y[:3]), f"{LABELS}: .*each of the 4 images"),
        (idx(X), idx(Y)[:-1], f"{LABELS}: .*holds 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_idx_file_gets_one_message(save, images, labels, message):
    save(LABELS, labels)
    with pytest.raises(MacsimError, match=f"{IMAGES}: .*{message}"):
        read_data(save(IMAGES, images), inputs=6)


def test_mistakes_in_what_is_given(save):
    with pytest.raises(MacsimError, match="holds labels; give the file of images"):
        read_data(save(LABELS, idx(Y)), inputs=4)
    path = save(IMAGES + ".gz", idx(X))
    with pytest.raises(MacsimError, match="leave out --label"):
        read_data(path, label="last")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(MacsimError, match="not a gzipped idx file, or it is truncated"):
        read_data(path)
