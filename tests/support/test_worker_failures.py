"""The message for a worker process that dies."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, resource, signal, sys, time
from asr.cli.terminal import report_messages
from asr.support.processes import map_in_processes

def process_item(index):
    if index == 3:
        exec(sys.argv[1])
    time.sleep(0.01)

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with report_messages():
    list(map_in_processes(process_item, range(40), 3, 1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "killed by SIGSEGV"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "killed by SIGTERM"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
        ("os._exit(3)", "exited with status 3"),
    ],
)
def test_worker_signal_or_exit_status_is_reported_in_one_line(statement, expected):
    result = subprocess.run([sys.executable, "-c", SCRIPT, statement], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert expected in line
    assert ("memory" in line) == ("SIGKILL" in statement)
