# A user's project, built against the installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)
find_package(repro 0.1 REQUIRED)

# A shared library can only take position-independent code.
add_library(layer SHARED layer.cpp)
target_link_libraries(layer PRIVATE repro::repro)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE layer)
