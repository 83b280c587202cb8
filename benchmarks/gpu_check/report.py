"""A few lines to paste into a bug report: the machine, the versions, and what failed."""

import platform
from pathlib import Path

from benchmarks.rows import Row
from minitransformer.errors import one_line
from minitransformer.fast.choose import gpu_name
from minitransformer.fast.installed import gpu_packages
from minitransformer.fingerprints import EDITED


def report(rows: dict[int, list[Row]]) -> str:
    import cupy

    gpu, driver = cupy.cuda.Device(), cupy.cuda.runtime.driverGetVersion()
    lines = [
        f"{gpu_name()}, sm_{gpu.compute_capability}, {gpu.mem_info[1] / 2**30:.0f} GiB; "
        f"driver for CUDA {driver // 1000}.{driver % 1000 // 10}",
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        ", ".join(f"{name} {version}" for name, version in gpu_packages().items()),
        f"Edited formulas: {', '.join(EDITED) or 'none'}",
    ]
    for stage, found in rows.items():
        lines.append(f"Stage {stage}: {sum(row.verdict == 'FAILED' for row in found)} of {len(found)} rows failed")
        lines += [f"  {x.what}: {x.measured} (wanted: {x.target})" for x in found if x.verdict in ("FAILED", "missed")]
    return "\n".join(one_line(line.replace(str(Path.home()), "~"))[:300] for line in lines)
