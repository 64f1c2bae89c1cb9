# Builds this folder against an unpacked package and JSON for Modern C++ (nlohmann-json3-dev):
#
#   cmake -B build -DCMAKE_PREFIX_PATH=/opt/fusegraph && cmake --build build

cmake_minimum_required(VERSION 3.18)
project(embedding_server LANGUAGES CXX)

find_package(fusegraph 0.1 REQUIRED)
find_package(Threads REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)

add_executable(embedding_server json_lines.cc main.cc model.cc server.cc worker.cc)
target_include_directories(embedding_server SYSTEM PRIVATE "${JSON_INCLUDE_DIR}")
target_link_libraries(embedding_server PRIVATE fusegraph::fusegraph Threads::Threads)
