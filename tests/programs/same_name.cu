static __global__ void same_name(float* y) { y[threadIdx.x] *= 3; }
void launch_other_same_name(float* y) { same_name<<<1, 256>>>(y); }
