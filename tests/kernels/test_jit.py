import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from faultwatch.kernels.recurrence import segments
print(segments(np.ones((4, 1), np.float32), 2, 2, False).sum(), sum(segments.stats.cache_hits.values()))
assert segments.targetoptions["nogil"]
"""


def test_a_kernel_is_cached_and_survives_a_cache_emptied_by_a_power_cut(tmp_path):
    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(
            [sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True, check=True
        ).stdout.split()

    assert [run(), run()] == [["4.0", "0"], ["4.0", "1"]]
    for pattern in ("*.nbi", "*.nbc"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(b"")
        assert [run(), run()] == [["4.0", "0"], ["4.0", "1"]]
