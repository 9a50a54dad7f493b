# A user's project that takes repro as a subproject, and runs the CPU's self-test twice: as it is, and with
# -ffast-math. It links none of the packages that repro-check does, so that it can be cross-compiled.
cmake_minimum_required(VERSION 3.22)
project(repro_host LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
set(REPRO_CUDA OFF CACHE BOOL "")
set(REPRO_MPI OFF CACHE BOOL "")
set(REPRO_NCCL OFF CACHE BOOL "")
add_subdirectory(${root} repro EXCLUDE_FROM_ALL)

# The inputs must be the golden ones, so these are not built with -ffast-math.
file(GLOB_RECURSE sources ${root}/src/cases/*.cpp ${root}/src/support/*.cpp)
list(FILTER sources EXCLUDE REGEX "/device_memory_cuda\\.cpp$")
add_library(selftest STATIC ${sources} ${root}/src/check/replay/selftest.cpp)
set_target_properties(selftest PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(selftest PRIVATE FMT_HEADER_ONLY XXH_INLINE_ALL)
target_compile_options(selftest PRIVATE -O1 -fno-fast-math -ffp-contract=off)
target_include_directories(selftest PUBLIC ${root})
target_link_libraries(selftest PUBLIC repro::repro)

foreach(program IN ITEMS plain fast-math)
  add_executable(${program} main.cpp)
  target_link_libraries(${program} PRIVATE selftest)
endforeach()
target_compile_options(plain PRIVATE -fno-fast-math)
target_compile_options(fast-math PRIVATE -ffast-math)
target_link_options(fast-math PRIVATE -ffast-math)
