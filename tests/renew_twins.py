"""Renew the fingerprints in `fingerprints.py`, but only if every twin still agrees with the written code:  make twins

The tests run on a copy that has the new fingerprints, since with the old ones the twins would not run at all.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from minitransformer.fingerprints import current_fingerprints

ROOT = Path(__file__).parents[1]
TABLE = Path("minitransformer/fingerprints.py")
PARITY = {
    "": ["tests/fast", "tests/test_model.py", "tests/test_variations.py", "--ignore", "tests/fast/test_twins.py"],
    "tests/standin": [f"tests/cuda/test_{name}.py" for name in ("kernels", "step", "replay", "decoder")],
}


def with_current_fingerprints(source):
    rows = "".join(f'    "{name}": "{found}",\n' for name, found in current_fingerprints().items())
    return re.sub(r"(?s)(FINGERPRINTS: [^{]*\{).*?\}", lambda found: f"{found[1]}\n{rows}}}", source, count=1)


def main():
    flags = sys.argv[1:] or ["-q", "-n", "auto"]  # for pytest
    renewed = with_current_fingerprints((ROOT / TABLE).read_text("utf-8")).encode()
    with tempfile.TemporaryDirectory() as copy:
        for name in ("autograd", "minitransformer", "benchmarks", "tests"):
            shutil.copytree(ROOT / name, Path(copy, name))
        shutil.copy(ROOT / "setup.cfg", copy)
        Path(copy, TABLE).write_bytes(renewed)
        for path, tests in PARITY.items():
            environment = os.environ | ({"PYTHONPATH": path, "TEST_DEVICE": "cuda", "NO_SKIPS": "1"} if path else {})
            if subprocess.call([sys.executable, "-m", "pytest", *flags, *tests], cwd=copy, env=environment):
                sys.exit("A twin disagrees with the written code, so the fingerprints are as they were.")
    (ROOT / TABLE).write_bytes(renewed)


if __name__ == "__main__":
    main()
