"""Kernel evaluation on the CPU and the GPU, kernel matrices, and feature maps."""
