"""Packs `board/` into one file that Python can run."""

import io
import shutil
import tempfile
import zipapp
import zipfile
from pathlib import Path

from tidlperf import board, limits
from tidlperf.errors import input_error
from tidlperf.files import content_at_risk, path_text, write_atomically

_MAIN = "tidlperf.board.__main__:main"


def pack_recorder() -> bytes:
    """The recorder as a zip application, which any Python can run."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="tidlperf-") as folder:
        package = Path(folder, "tidlperf")
        source = Path(board.__file__).parent
        bytecode = shutil.ignore_patterns("__pycache__")
        # An installed file may be dated 1970, which a zip cannot hold. So only the content is copied.
        shutil.copytree(source, package / "board", ignore=bytecode, copy_function=shutil.copyfile)
        # copytree still gave each folder the original's mode and date, which may be read-only and 1970.
        for path in filter(Path.is_dir, package.rglob("*")):
            path.chmod(0o755)
            path.touch()
        (package / "__init__.py").touch()  # an empty one, since the rest of tidlperf is not packed
        zipapp.create_archive(folder, archive, "/usr/bin/env python3", _MAIN, compressed=True)
    return archive.getvalue()


def write_packed_recorder(path: Path) -> None:
    """Writes the packed recorder. It replaces an earlier one, but no other file."""
    earlier = content_at_risk(path, limits.JSON_BYTES)
    if earlier and not _is_packed(earlier):
        raise input_error(
            "unwritable",
            "{name}: already exists, and is not a packed recorder.",
            "Choose another name.",
            name=path_text(path),
        )
    write_atomically(path, pack_recorder())


def _is_packed(content: bytes) -> bool:
    try:
        return "tidlperf/board/__main__.py" in zipfile.ZipFile(io.BytesIO(content)).namelist()
    except zipfile.BadZipFile:
        return False
