"""The fused CUDA back end. Nothing here imports CuPy until a kernel is needed."""
