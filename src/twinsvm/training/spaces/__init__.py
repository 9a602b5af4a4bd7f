"""The feature spaces in which planes are solved, and their builders for each kind of kernel."""
