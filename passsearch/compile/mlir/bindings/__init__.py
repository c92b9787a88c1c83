"""Code that imports MLIR's Python bindings. They bring their own LLVM, so only MLIR's server may import this."""
