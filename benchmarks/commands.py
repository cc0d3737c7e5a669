"""Whole commands through Ray and MLflow, as a user runs them: their time and their memory.

python -m benchmarks.commands [PART...] [--workspace DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.measure import RESULTS, machine, parse_parts, save
from benchmarks.process import EVERLEARN, run_python

CFID = "--benchmark cfid-5 --tasks {} --set dev_rows=200 --set test_rows=400".format
COMMANDS = {
    "demo": "demo",
    "ple": "run --method ple --benchmark cfid-5 --preset small",
    "modular": "run --method modular --benchmark cfid-5 --preset small",
    "dcl": "run --method dcl --benchmark dcl-intent-mini --preset small --order 2",
    "study": f"study --methods ple,frozen {CFID('ATIS,SNIPS,MSLU,TOP')} --orders 10 --seeds 1",
    "sweep": f"sweep lc {CFID('SNIPS,MSLU,TOP')} --trials 8 --orders 2 --confirm-seeds 1",
    "joint": "sweep joint --benchmark demo --trials 2 --orders 1 --confirm-orders 0",
}
LEFT_OUT = ("run_id", "config", "dev")


def measure(line: str, workspace: Path) -> dict[str, Any]:
    cost = run_python(
        EVERLEARN, *line.split(), "--json", "--workspace", workspace, one_thread=False
    )
    return {
        "command": f"everlearn {line}",
        "machine": machine(),
        "seconds": cost.seconds,
        "peak_gigabytes": cost.family_peak_bytes / 1e9,
        **essentials(json.loads(cost.output)),
    }


def essentials(result: Any) -> Any:
    """A command's JSON, without what is particular to its workspace, or to one run of a study."""
    if not isinstance(result, dict):
        return result
    kept = {key: essentials(value) for key, value in result.items() if key not in LEFT_OUT}
    if "runs" in kept:
        kept["runs"] = [{"tasks": run["tasks"], "seed": run["seed"]} for run in kept["runs"]]
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, help="a new folder to keep the runs in")
    options = parse_parts(parser, COMMANDS)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(COMMANDS[name], options.workspace or Path(folder))
        save(RESULTS / "commands.json", name, figures)


if __name__ == "__main__":
    main()
