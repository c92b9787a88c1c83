cmake_minimum_required(VERSION 3.18)
project(deconvolve LANGUAGES CXX CUDA)

add_executable(deconvolve main.cpp richardson_lucy.cu)
target_compile_features(deconvolve PRIVATE cxx_std_17)
