cmake_minimum_required(VERSION 3.22)
project(repro VERSION 0.1.0 LANGUAGES CXX)

include(CheckLanguage)
include(GNUInstallDirs)

check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(found_cuda ON)
endif()
option(REPRO_CUDA "Build the GPU kernels" ${found_cuda})
option(REPRO_PROGRAMS "Build repro-check, repro-bench and repro::testing" ${PROJECT_IS_TOP_LEVEL})
option(REPRO_DROPINS "Build librepro_blas.so and librepro_cublas.so" ${PROJECT_IS_TOP_LEVEL})
option(REPRO_TESTS "Build the tests" OFF)
set(REPRO_GPUS "80;90;100" CACHE STRING "The GPU generations to build the portable kernels for")
option(REPRO_UNITY "Compile C++ a folder at a time" ON)
option(REPRO_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(REPRO_PACKAGE_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/repro)

find_package(Threads REQUIRED)
if(REPRO_CUDA)
  enable_language(CUDA)
  find_package(CUDAToolkit 12.8 REQUIRED)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake before 3.25.2 does not know it
else()
  message(STATUS "repro: building without CUDA")
endif()

# Unoptimised code calls inline functions such as std::isfinite, and the linker may pick a copy that the user's
# -ffast-math has broken, or one that needs AVX-512.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
if(NOT " ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}" MATCHES " -O")
  string(APPEND CMAKE_CXX_FLAGS " -O1")
endif()
# These come after the user's flags, and undo any that would change a result's bits.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-Wall;-Wextra;-Wpedantic;-Wshadow>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--ftz=false;-Xcompiler=-Wall,-Wextra>")
if(REPRO_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()
include_directories(include .)

# For code whose templates take far longer to optimise than to run.
function(repro_skip_optimising)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

add_subdirectory(kernels)
add_subdirectory(src)
add_subdirectory(reference)
if(REPRO_PROGRAMS OR REPRO_TESTS)
  add_subdirectory(bench)
endif()
if(REPRO_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME repro-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()

if(REPRO_UNITY)
  include(unity.cmake)
  repro_group_folder(${PROJECT_SOURCE_DIR})
endif()
