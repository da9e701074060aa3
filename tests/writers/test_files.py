import errno
import hashlib
import json
import os
from pathlib import Path

import pytest

from macsim.errors import MacsimError
from macsim.writers.files import MANIFEST, check_file, check_folder, staged_folder, write_file

FIRST = {"Makefile": "one", "rtl/top.v": "one", "tb/deep/old.hex": "one"}
SECOND = {"Makefile": "two", "rtl/top.v": "two", "new/more.v": "two"}
FULL = OSError(errno.ENOSPC, "No space left on device")


def ours(path):
    return path.read_bytes().startswith(b"ours")


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def publish(folder, files, error=None):
    with staged_folder(folder) as stage:
        fill(stage, files)
        if error:
            raise error


def tree(folder):
    """Every file's text, and None for every folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


def files(folder):
    return {name: text for name, text in tree(folder).items() if text and name != MANIFEST}


def test_a_file_is_written_and_replaced(tmp_path):
    write_file(tmp_path / "a/b/out", b"ours 1", ours)
    write_file(tmp_path / "a/b/out", lambda file: file.write(b"ours 2"), ours)
    assert tree(tmp_path) == {"a": None, "a/b": None, "a/b/out": "ours 2"}


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", b"ours", ours)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"ours"


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine", "mine exists"), (".", "is a folder"), ("mine/out", "mine is not a folder")],
)
def test_a_place_that_is_taken_is_refused(tmp_path, name, message):
    fill(tmp_path, {"mine": "precious"})
    with pytest.raises(MacsimError, match=message):
        check_file(tmp_path / name, ours)
    with pytest.raises(MacsimError, match=message):
        write_file(tmp_path / name, b"ours", ours)
    assert tree(tmp_path) == {"mine": "precious"}


@pytest.mark.parametrize("name", ["old", "a/b/new"])
@pytest.mark.parametrize(
    ("error", "seen"), [(FULL, MacsimError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_leaves_no_trace(tmp_path, name, error, seen):
    def fail(file):
        file.write(b"half")
        raise error

    fill(tmp_path, {"old": "ours"})
    publish(tmp_path / "old-folder", FIRST)
    before = tree(tmp_path)
    with pytest.raises(seen):
        write_file(tmp_path / name, fail, ours)
    with pytest.raises(seen):
        publish(tmp_path / f"{name}-folder", SECOND, error)
    assert tree(tmp_path) == before


def test_a_failure_names_the_file_where_it_was_going(tmp_path):
    with pytest.raises(MacsimError, match=r"cannot write \S+/out/rtl/top\.v \(No such"):
        with staged_folder(tmp_path / "out") as stage:
            (stage / "rtl/top.v").write_text("")


@pytest.mark.parametrize("step", range(8))
def test_an_interrupted_publication_is_undone(tmp_path, monkeypatch, step):
    publish(tmp_path, FIRST)
    before, rename, steps = tree(tmp_path), Path.replace, iter(range(100))

    def interrupted(source, target):
        rename(source, target)
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        publish(tmp_path, SECOND)
    assert tree(tmp_path) == before


def test_a_rerun_replaces_its_own_files_and_keeps_the_rest(tmp_path):
    out, others = tmp_path / "a/out", {"sim.vvp": "made", "rtl/mine.v": "mine"}
    publish(out, FIRST)
    fill(out, others)
    (out / "Makefile").unlink()
    publish(out, SECOND)
    assert files(out) == SECOND | others
    assert not (out / "tb").exists()
    assert str(tmp_path) not in (out / MANIFEST).read_text()


@pytest.mark.parametrize("others", [{}, {"notes.txt": "mine"}])
def test_the_current_folder(tmp_path, monkeypatch, others):
    monkeypatch.chdir(tmp_path)
    fill(tmp_path, others)
    publish(".", FIRST)
    publish(".", SECOND)
    assert files(Path()) == SECOND | others


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rtl/top.v", "rtl/top.v was edited"),
        ("tb/deep/old.hex", "old.hex was edited"),
        ("new/more.v", "new/more.v is in the way"),
        ("new", "new is in the way"),
        (MANIFEST, "is damaged"),
    ],
)
def test_the_users_work_stops_a_rerun(tmp_path, name, message):
    publish(tmp_path, FIRST)
    fill(tmp_path, {name: "mine"})
    before = tree(tmp_path)
    with pytest.raises(MacsimError, match=message):
        check_folder(tmp_path, SECOND)
    with pytest.raises(MacsimError, match=message):
        publish(tmp_path, SECOND)
    assert tree(tmp_path) == before


def test_a_file_is_no_folder(tmp_path):
    fill(tmp_path, {"out": "mine"})
    with pytest.raises(MacsimError, match="out is not a folder"):
        check_folder(tmp_path / "out")


def test_nothing_outside_the_folder_is_touched(tmp_path):
    names = ["../outside/mine", str(tmp_path / "outside/mine"), "link/mine", "nul\0"]
    listed = dict.fromkeys(names, hashlib.sha256(b"mine").hexdigest())
    fill(tmp_path, {"outside/mine": "mine", f"out/{MANIFEST}": json.dumps({"sha256": listed})})
    (tmp_path / "out/link").symlink_to("../outside")
    publish(tmp_path / "out", FIRST)
    with pytest.raises(MacsimError, match="link is in the way"):
        publish(tmp_path / "out", {"link/top.v": "one"})
    assert tree(tmp_path / "outside") == {"mine": "mine"}


def test_permissions_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        publish(tmp_path / "a/out", FIRST)
        write_file(tmp_path / "b/out", b"ours", ours)
    finally:
        os.umask(before)
    for path in tmp_path.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o750 if path.is_dir() else 0o640)
