"""Sweeps and shards on two Ray nodes, in a network namespace that has only loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

# With a process namespace too, no Ray process can outlive the test.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED = [*UNSHARE, "sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]


def test_sweeps_and_shards_survive_the_loss_of_a_node():
    trial = subprocess.run(
        ["env", *ISOLATED, sys.executable, "-c", "import ray"], capture_output=True, text=True
    )
    if trial.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"this needs Ray, iproute2 and the right to make namespaces: {trial.stderr.strip()[-200:]}")
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is too long for Ray's sockets
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        done = subprocess.run(
            [*ISOLATED, sys.executable, "-m", "tests.fleet.two_nodes", folder],
            env=os.environ | settings | {"HOME": folder, "RAY_TMPDIR": folder},
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
            timeout=280,
        )
    assert done.returncode == 0 and "all went well" in done.stdout, done.stdout + done.stderr
