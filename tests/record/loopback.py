"""An OpenSSH server on loopback, which stands in for a board."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from helpers import write

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it did not happen in a minute")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serving(folder, python, variables=""):
    """Its `client/ssh` knows the host `board`, whose commands get that Python and those variables."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    for name in ("bin", "tmp"):
        (folder / name).mkdir()
    write(folder / "bin/python3", f'#!/bin/sh\nexec {python} "$@"\n').chmod(0o755)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    if root := os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    server = (
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
    )
    server += f"StrictModes no\nPasswordAuthentication no\nUsePAM {'yes' if root else 'no'}\n"
    # A login script's greeting comes before anything of ours.
    server += f"ForceCommand export PATH={folder}/bin:/usr/bin:/bin TMPDIR={folder}/tmp {variables}; "
    server += 'printf Welcome; eval "$SSH_ORIGINAL_COMMAND"\n'
    client = f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\nBatchMode yes\n"
    client += f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\nLogLevel ERROR\n"
    client += f"Host shared\nControlMaster auto\nControlPath {folder}/master\nControlPersist 20\n"
    client += "Host commanded\nRemoteCommand echo mine\nRequestTTY force\n"
    wrapper = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {write(folder / "ssh_config", client)} "$@"\n'
    write(folder / "client/ssh", wrapper).chmod(0o755)
    with subprocess.Popen([SSHD, "-D", "-f", write(folder / "sshd_config", server)]) as daemon:
        wait_for(lambda: is_listening(port))
        yield folder
        daemon.terminate()
