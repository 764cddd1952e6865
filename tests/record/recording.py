"""What the recorder's tests share."""

import functools
import sys
import tempfile
from pathlib import Path

from tidlperf.board import log_file, running
from tidlperf.board.job import Job
from tidlperf.remote.packing import pack_recorder
from tidlperf.remote.ssh import run_over_ssh

OLDEST = next((Path.home() / ".pyenv/versions").glob("3.8*/bin/python"), Path(sys.executable))
_folder = tempfile.TemporaryDirectory()


@functools.cache
def board_pyz():
    path = Path(_folder.name, "board.pyz")
    path.write_bytes(pack_recorder())
    return path


def record(command, output, root=Path("/"), ssh=None, **options):
    """In this process."""
    run = functools.partial(run_over_ssh, ssh) if ssh else functools.partial(running.run, root=root)
    return log_file.record(Job(command, **options), output, run)
