"""Export a fitted model as an ONNX graph of standard operators.

`export` is the entry point, and the only module that can be imported without the `onnx` package.
`graph` builds nodes from NumPy-like expressions, and `model` assembles the whole graph. The other
modules have one converter for each fitted record, which mirrors that record's own evaluation:
`columns` for preprocessors, `expansions` (with `kernels` and `interpolation`) for planes, and
`heads` for decision rules and output heads.
"""
