"""The inner loops of kernel evaluation, for Numba, CUDA and plain NumPy."""
