"""Random kernels, recipes and launches through the real release build, against plain nvcc."""
