"""MLIR pipelines. Only `bindings/` imports MLIR, and it runs in a process of its own."""
