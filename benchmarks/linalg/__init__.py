"""A product, a convolution and a softmax in linalg, beside the same in CUDA and in Triton."""
