"""The time of an H→ττ analysis with seven systematics, beside that of another version's source.

python benchmarks/beside_release.py FOLDER_OF_THE_HTAUTAU_FILES OTHER/src
"""

import os
import sys
import tempfile
from pathlib import Path

from resume import analysis, seconds

import mvakit


def main(data, other):
    keys = analysis(Path(data).resolve()) | {"methods": ["bdt"], "blind": False}
    for name in ("pt_1", "pt_met", "m_vis"):
        keys["systematics"][name] = {
            "up": {name: f"1.03 * {name}"},
            "down": {name: f"0.97 * {name}"},
        }
    keys["systematics"] |= {
        f"rate_{k}": {"rate": 0.03 * k, "samples": ["background"]} for k in (1, 2, 3)
    }
    times = []
    for source in (Path(mvakit.__file__).parents[1], Path(other).resolve()):
        os.environ["PYTHONPATH"] = str(source)
        with tempfile.TemporaryDirectory() as folder:
            times.append(min(seconds(keys, folder, "--force") for _ in range(2)))
            print(
                f"{source}: {times[-1]:.1f} s, {len(list(Path(folder).glob('run/plots/*')))} plots"
            )
    print(f"The ratio is {times[0] / times[1]:.2f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
