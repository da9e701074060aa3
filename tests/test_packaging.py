import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_every_source_file_under_macsim(tmp_path):
    source, skip = tmp_path / "source", shutil.ignore_patterns("__pycache__")
    for folder in ("macsim", "hdl", "kernels"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=skip)
        (source / "macsim" / folder).unlink(missing_ok=True)  # The links that `make lint` makes.
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = [path.relative_to(source).as_posix() for path in source.glob("*/**/*.*")]

    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"macsim/{name.removeprefix('macsim/')}" for name in files}
