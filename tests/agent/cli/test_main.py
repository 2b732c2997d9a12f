import json
import subprocess
import sys

import pytest

from faultwatch.agent.cli.main import COMMANDS, main

HELP = """
import contextlib, sys
from faultwatch.agent.cli.main import main
with contextlib.suppress(SystemExit):
    main(sys.argv[1:])
print("loaded:", *sorted({"numba", "onnxruntime", "torch", "matplotlib"} & set(sys.modules)))
"""


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_nothing_heavy(command):
    out = subprocess.check_output([sys.executable, "-c", HELP, *command.split(), "--help"], text=True)
    assert out.startswith(f"usage: faultwatch {command}")
    assert out.endswith("loaded:\n")


def test_no_command_is_wrong_usage():
    assert main([]) == 2


def test_bench_gives_each_path_beside_its_baseline(capsys):
    assert main(["bench", "--only", "verdict", "--quick", "--json"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["target_ratio"] for row in rows if row["target_ratio"]] == [20, 20, 5, 1000]
    assert all(row["ratio"] == row["baseline"] / row["ours"] for row in rows)
