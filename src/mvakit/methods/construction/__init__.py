"""Evolutionary feature construction: expressions of the features that make learning easier.

`terms` holds the expressions, `fitness` scores them cheaply, `evolution` breeds them, and `search`
keeps those that help a quick learner on validation events. `summaries` and `waveforms` hold and
breed those of waveforms. The method is ours, and is validated in docs/benchmarks/construction.md.
It follows J. Koza, "Genetic Programming" (1992).
"""
