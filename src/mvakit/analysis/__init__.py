"""An analysis passes once through the stages config, data, training, checks and output.

`run.py` leads it through them. The other folders each hold one task, or one component that tasks
share, with its keys, checks, sentences and files. docs/architecture.md has the rules.
"""
