# One program for each kernel: -DKERNEL=product
cmake_minimum_required(VERSION 3.25)
project(mlir_benchmark CXX CUDA)
include(PassSearch)
find_package(CUDAToolkit REQUIRED)

add_executable(app main.cpp)
string(TOUPPER "${KERNEL}" macro)
target_compile_definitions(app PRIVATE "${macro}")
target_link_libraries(app PRIVATE CUDA::cudart_static)
passsearch_add_mlir_kernel(app "${KERNEL}.mlir")
