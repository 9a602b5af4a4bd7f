"""The model file: a zip of NumPy arrays and one JSON manifest.

`archive` reads and writes the zip, and `encoding` converts between JSON and a tree of `Record`s.
`version_1` migrates such a tree to version 2, and `registry` migrates it to the current version and
builds the objects. Each `*_records` module declares, for one part of a model, the stored names of
its records and their migration from version 2. A migration uses stored names only, so renaming a
class or a field changes no file. `training_rows` finds the rows that a model's members have in
common, and `shared_rows` stores them once.
"""
