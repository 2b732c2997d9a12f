import os
import subprocess
import sys

from faultwatch.agent.service.local_broker import free_port
from tests.support.live import faultwatch

KERNEL = """
from faultwatch.agent.service.warming import mend_kernel_cache
from faultwatch.kernels.jit import kernel

mend_kernel_cache()
print(kernel(lambda x: x + 1)(1))
"""


def test_kernel_cache_files_that_a_power_cut_left_empty_are_made_again(tmp_path):
    (tmp_path / "start.py").write_text(KERNEL)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for _ in range(2):
        assert subprocess.check_output([sys.executable, tmp_path / "start.py"], env=env) == b"2\n"
        (index,) = tmp_path.rglob("*.nbi")
        assert index.stat().st_size
        index.write_bytes(b"")


def test_what_cannot_work_is_refused_at_the_start_in_one_line(tmp_path):
    (tmp_path / "file").write_text("no folder, and no model")
    (tmp_path / "login.yaml").write_text("broker: {username: me, password_file: absent}")
    for options, says in (
        (["--state-dir", tmp_path / "file"], "cannot be used"),
        (["--config", tmp_path / "login.yaml"], "broker.password_file"),
        (["--config", tmp_path / "absent.yaml"], "absent.yaml: cannot be read"),
        (["--model", tmp_path / "file"], "model"),
    ):
        common = ["--broker", f"mqtt://127.0.0.1:{free_port()}", "--state-dir", tmp_path / "state"]
        last = faultwatch("run", *common, *options, status=2).stderr.splitlines()[-1]
        assert last.startswith("faultwatch run: ")
        assert says in last
