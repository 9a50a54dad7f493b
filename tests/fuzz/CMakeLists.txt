# A project of its own, so that only the readers are built with Clang's sanitizers. With clang-19 and
# libclang-rt-19-dev installed, run these from the repository's root:
#   cmake -S tests/fuzz -B build/fuzz -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS=-O1
#   cmake --build build/fuzz
#   python3 tests/fuzz/make_seeds.py build/fuzz/corpus
#   build/fuzz/fuzz-dumps -max_total_time=180 -artifact_prefix=build/fuzz/ build/fuzz/corpus
cmake_minimum_required(VERSION 3.22)
project(repro_fuzz LANGUAGES CXX)

find_package(fmt REQUIRED)
set(root ${PROJECT_SOURCE_DIR}/../..)
file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${root}/src/dumps/*.cpp)
list(FILTER readers EXCLUDE REGEX "_writer.cpp$")

add_executable(fuzz-dumps dumps_fuzzer.cpp ${readers} ${root}/src/compare/element_type.cpp
                          ${root}/src/support/hash.cpp)
target_include_directories(fuzz-dumps PRIVATE ${root} ${root}/include)
target_compile_features(fuzz-dumps PRIVATE cxx_std_20)
target_compile_definitions(fuzz-dumps PRIVATE _GLIBCXX_ASSERTIONS XXH_INLINE_ALL)
target_compile_options(fuzz-dumps PRIVATE -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(fuzz-dumps PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzz-dumps PRIVATE fmt::fmt minizip z)
