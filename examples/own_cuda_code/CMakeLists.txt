# Builds this folder against an unpacked package, with nvcc:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=/opt/fusegraph && cmake --build build && build/own_cuda_code

cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "Later GPUs compile this one's PTX")
project(own_cuda_code LANGUAGES CXX CUDA)

find_package(fusegraph 0.1 REQUIRED)

add_executable(own_cuda_code main.cu)
target_compile_options(own_cuda_code PRIVATE -std=c++20)  # cuda_std_20 needs CMake 3.25.2.
target_link_libraries(own_cuda_code PRIVATE fusegraph::fusegraph)
