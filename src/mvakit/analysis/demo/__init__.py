"""A simulated resonance search, written as a user's own analysis would be, and then run."""

import os
from importlib.resources import files
from pathlib import Path

from mvakit.analysis.demo.simulation import write_samples
from mvakit.analysis.findings import Workplace
from mvakit.analysis.output.results import Results
from mvakit.analysis.run import run_analysis
from mvakit.analysis.tasks import read_analysis
from mvakit.runtime.executor import open_executor
from mvakit.runtime.progress import Progress, showing
from mvakit.runtime.staging import staged_run
from mvakit.runtime.steps import Steps


def demo(
    output: str | os.PathLike[str] = "demo-run",
    *,
    threads: int | None = None,
    force: bool = False,
    progress: bool | Progress = False,
) -> Results:
    with (
        showing(progress) as shown,
        staged_run(output, force=force) as stage,
        open_executor(None, threads) as executor,
    ):
        data = stage.folder / "data"
        data.mkdir()
        write_samples(data)
        (data / "analysis.yaml").write_bytes((files(__name__) / "analysis.yaml").read_bytes())
        shown.say(f"Simulated events, and the analysis file to copy: {Path(output, 'data')}")
        work = Workplace(executor, shown, Steps(stage.checkpoints))
        return run_analysis(
            read_analysis(data / "analysis.yaml", {}), data, Path(output), stage, work
        )
