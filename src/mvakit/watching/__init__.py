"""`mvakit watch`: score events as they arrive, and look for drifts and flares.

`run.py` starts one of the feeds, `folders.py` or `streams.py`. A feed hands each file or table to
the `Watcher`, which scores it, shows it to the monitor and the alerts, and commits the result to
the `Journal` in one step.
"""
