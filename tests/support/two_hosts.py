"""Two hosts on this machine: network namespaces with one link, and no route to anything else."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mpi_jobs import LOCAL, mpirun_of
from programs import run, tool

ADDRESSES = ["192.0.2.1", "192.0.2.2"]
LINK = "link0"
OVER_TCP = {
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": LINK,
    "OMPI_MCA_oob_tcp_if_include": LINK,
    "HYDRA_IFACE": LINK,
    "UCX_TLS": "self,tcp",
    "UCX_NET_DEVICES": LINK,
}
# As with the real one, the end of the command is not seen while the link is cut.
SSH = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
{ip} netns exec {prefix}$host {unshare} --uts sh -c "hostname $host; $*"
status=$?
while [ -e {cut} ]; do sleep 0.1; done
exit $status
"""


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)


class TwoHosts:
    def __init__(self, folder):
        self.folder, self.ip = folder, tool("ip")
        self.names = [f"treadle-{os.getpid()}-{address}" for address in ADDRESSES]
        self.cut_flag = folder / "cut"

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for name in self.names:
                if subprocess.run([self.ip, "netns", "add", name], capture_output=True).returncode:
                    pytest.skip("network namespaces cannot be made here")
                stack.callback(run, self.ip, "netns", "delete", name)
                stack.callback(self.kill_all_on, name)
            stack.callback(self.cut_flag.unlink, missing_ok=True)
            self._connect()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def _connect(self):
        first, second = self.names
        link = ["link", "add", LINK, "type", "veth", "peer", "name", LINK, "netns", second]
        if subprocess.run([self.ip, "-n", first, *link], capture_output=True).returncode:
            pytest.skip("virtual links cannot be made here")
        for name, address in zip(self.names, ADDRESSES, strict=True):
            run(self.ip, "-n", name, "address", "add", f"{address}/24", "dev", LINK)
            for device in ("lo", LINK):
                run(self.ip, "-n", name, "link", "set", device, "up")
        self._wait_for_link()

    def _wait_for_link(self):
        def is_up(name):
            return "state UP" in run(self.ip, "-n", name, "link", "show", LINK)

        wait_until(lambda: all(map(is_up, self.names)), "the link is up")

    def _write_script(self, name, text):
        (self.folder / "bin").mkdir(exist_ok=True)
        (self.folder / "bin" / name).write_text(text)
        (self.folder / "bin" / name).chmod(0o755)
        return self.folder / "bin" / name

    def launch(self, mpi, *arguments, output):
        """Starts `treadle launch` on the first host, for both."""
        prefix = self.names[0].removesuffix(ADDRESSES[0])
        script = SSH.format(ip=self.ip, unshare=tool("unshare"), prefix=prefix, cut=self.cut_flag)
        ssh = self._write_script("ssh", script)
        self._write_script("mpirun", f'#!/bin/sh\nexec {mpirun_of(mpi)} "$@"\n')
        environment = os.environ | LOCAL | OVER_TCP | {"TREADLE_THREADS": "1"}
        environment["PATH"] = f"{ssh.parent}:{environment['PATH']}"
        environment |= {"OMPI_MCA_plm_rsh_agent": str(ssh), "HYDRA_LAUNCHER_EXEC": str(ssh)}
        command = [self.ip, "netns", "exec", self.names[0], tool("unshare"), "--uts", "sh", "-c"]
        command += [f'hostname {ADDRESSES[0]}; exec "$@"', "sh", sys.executable, "-m", "treadle"]
        command += ["launch", "--hosts", ",".join(ADDRESSES), *map(str, arguments)]
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def cut(self):
        self.cut_flag.touch()
        run(self.ip, "-n", self.names[1], "link", "set", LINK, "down")

    def mend(self):
        run(self.ip, "-n", self.names[1], "link", "set", LINK, "up")
        self._wait_for_link()
        self.cut_flag.unlink()

    def processes_on(self, name):
        return [int(word) for word in run(self.ip, "netns", "pids", name).split()]

    def is_idle(self):
        """Whether nothing runs but an ssh that waits for the link."""
        for process in [process for name in self.names for process in self.processes_on(name)]:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{process}/comm").read_text().strip() not in ("ssh", "sleep"):
                    return False
        return True

    def kill_all_on(self, name):
        for process in self.processes_on(name):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
