"""How long `--resume` takes after an edit, over the time of the first run.

    python benchmarks/resume.py FOLDER_OF_THE_HTAUTAU_FILES

Each time is the median of three, from the shell.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EDITS = {
    "nothing": {},
    "the fit's bins": {"fit": {"bins": 6}},
    "a systematic added": {"systematics": {"met": {"up": {"pt_met": "1.05 * pt_met"}}}},
    "the plots' label": {"plots": {"label": "Preliminary"}},
}


def analysis(folder):
    simulated = {"signal": ["GluGlu*", "VBF*"], "background": ["DY*", "TT*", "W*"]}
    samples = [
        {"files": f"{folder}/{name}.root", "label": label, "weight": "weight"}
        for label, names in simulated.items()
        for name in names
    ]
    return {
        "samples": [*samples, {"files": f"{folder}/Run*.root", "data": True}],
        "selection": "mt_1 < 30 && iso_1 < 0.1 && q_1 * q_2 < 0",
        "features": ["pt_1", "pt_2", "eta_1", "eta_2", "pt_met", "m_vis", "pt_vis", "njets", "mjj"],
        "missing": [-999],
        "spectators": ["mt_2"],
        "systematics": {"tau": {"up": {"pt_2": "1.03 * pt_2"}, "down": {"pt_2": "0.97 * pt_2"}}},
        "fit": {"bins": 10},
        "plots": {"experiment": "CMS"},
    }


def seconds(keys, folder, flag):
    Path(folder, "analysis.yaml").write_text(json.dumps(keys))
    command = [sys.executable, "-m", "mvakit", "train", "analysis.yaml", "-o", "run", flag]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main(data):
    times = {name: [] for name in ("first", *EDITS)}
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            keys = analysis(Path(data).resolve())
            times["first"].append(seconds(keys, folder, "--force"))
            for name, edit in EDITS.items():
                keys |= {key: keys[key] | value for key, value in edit.items()}
                times[name].append(seconds(keys, folder, "--resume"))
    first = statistics.median(times.pop("first"))
    print(f"The first run takes {first:.1f} s.\n\n| Changed | Share of that time |\n|---|---|")
    for name, found in times.items():
        print(f"| {name} | {statistics.median(found) / first:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
