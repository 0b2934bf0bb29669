"""ONNX models of other tools.

`reading` opens the file, `inputs` says which features fill which input, `outputs` tries the graph
and names its results, and `importing` wraps it in a graph from one matrix to one matrix.
"""
