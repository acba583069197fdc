"""What runs in a worker through PyTorch, JAX or CuPy."""
