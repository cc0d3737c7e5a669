"""A sweep on the Ray that the command starts by itself."""

import ipaddress
import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from tests.orchestrator.harness import DIAL, Process, alive, all_runs, check_runs, wait_for

pytestmark = [pytest.mark.ray, pytest.mark.timeout(1200)]
ONE_CPU = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}  # a sweep hangs if it is not freed


def addresses(processes):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for socket in process.net_connections():
                found |= {
                    ipaddress.ip_address(end.ip) for end in (socket.laddr, socket.raddr) if end
                }
    return {getattr(address, "ipv4_mapped", None) or address for address in found}


def test_a_sweep_survives_a_kill_and_ctrl_c(spawn, command, config, control, workspace):
    search = {"skill": {"low": 0.5, "high": 1}}
    options = {
        "orders": [["travel", "home", "music"]],
        "trials": 2,
        "final_streams": 0,
        "confirm_orders": 0,
    }
    line = ["sweep", config(method=DIAL, search=search, **options), "--json"]
    control.close("dial-home")
    first = spawn(*line, environment=ONE_CPU)
    control.held(first, "dial-home")
    processes = first.family()
    used = addresses(processes)
    assert used and all(address.is_loopback for address in used)
    first.process.kill()
    wait_for(lambda: not alive(processes), "the end of Ray's processes", 30)

    control.close("dial-music")
    second = spawn(*line, environment=ONE_CPU)
    [worker] = control.held(second, "dial-music")

    def trials():
        return [each for each in alive(second.family()) if "ImplicitFunc" in str(each.cmdline())]

    [trial] = trials()  # when it dies, its stream goes on, and the next trial joins that
    trial.kill()
    second.until(lambda: set(trials()) - {trial}, "the trial's restart")
    control.close("dial-travel")
    control.release("dial-music")
    assert control.held(second, "dial-travel") == [worker]  # with the next trial's stream
    second.until(lambda: len(all_runs(workspace.client())) == 5, "that stream's run")
    processes = second.family()
    os.killpg(second.process.pid, signal.SIGINT)
    second.finish(130)
    wait_for(lambda: not alive(processes), "the end of Ray's processes", 30)
    assert check_runs(workspace.client())["trial 1"].info.status == "KILLED"

    result = spawn(*line, environment=ONE_CPU).finish()
    assert control.begun() == {"dial travel": 2 + 1, "dial home": 2 + 1, "dial music": 2}
    runs = check_runs(workspace.client())
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * 5
    undisturbed = command(*line, "--no-ray", "--workspace", "undisturbed")
    assert result["trials"] == undisturbed["trials"] and len(result["trials"]) == 2


def test_a_local_ray_starts_under_uv_with_a_long_tmpdir_on_what_it_may_use(tmp_path):
    script = """
import os, pathlib
from orchestrator.launch import cluster, resources
from trainers.models import gpus
gpus.usable_gpus, gpus.problems = lambda: [1], lambda: ["The first card is too old."]
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
with cluster.connect(None, pathlib.Path("home").resolve()):
    import ray
    given = ray.remote(num_gpus=1)(lambda: os.environ["CUDA_VISIBLE_DEVICES"]).remote()
    print([*resources.running_nodes()[0][:2], int(ray.get(given))])
"""
    # Ray knows uv by a parent process whose command line begins with `uv run`.
    (tmp_path / "uv").symlink_to("/bin/sh")
    (tmp_path / "run").write_text('"$@"; exit $?')
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "bot"\nversion = "1"\n')
    scratch = tmp_path / ("slurm-job-" * 8)
    scratch.mkdir()
    line = [tmp_path / "uv", "run", sys.executable, "-c", script]
    environment = {"TMPDIR": str(scratch), "CUDA_VISIBLE_DEVICES": "4,6"}
    cpus, gpus, given = Process(line, tmp_path, environment).finish()
    assert (cpus, gpus, given) == (1, 1, 6)
    assert list(scratch.glob("ray/session_2*/logs/raylet.out"))
