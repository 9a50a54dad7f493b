add_subdirectory(core)
add_subdirectory(capi)
add_subdirectory(python)
add_subdirectory(ranks)
if(REPRO_DROPINS)
  add_subdirectory(dropin)
  add_subdirectory(ggml)
endif()
if(NOT REPRO_PROGRAMS AND NOT REPRO_TESTS)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Programs take headers and static archives only, so that they run where the build's packages are missing.
add_library(repro_fmt INTERFACE)
# A namespace of its own lets the users of repro::testing link any other fmt.
target_compile_definitions(repro_fmt INTERFACE "FMT_BEGIN_NAMESPACE=namespace fmt { inline namespace for_repro {"
                                               "FMT_END_NAMESPACE=}}")
target_link_libraries(repro_fmt INTERFACE fmt::fmt-header-only)

# What both the programs and the installed repro::testing are made of.
add_library(
  repro_shared_objects OBJECT dumps/quoting.cpp dumps/safetensors_writer.cpp support/buffer.cpp
  support/device_memory_$<IF:$<BOOL:${REPRO_CUDA}>,cuda,no_cuda>.cpp support/output_file.cpp
  support/random_values.cpp)
target_link_libraries(repro_shared_objects PRIVATE repro repro_fmt nlohmann_json::nlohmann_json)
# A program then links only the files that it calls.
set_target_properties(repro_shared_objects PROPERTIES UNITY_BUILD OFF)

add_library(repro_support STATIC $<TARGET_OBJECTS:repro_shared_objects> support/hash.cpp support/host_matrix.cpp)
target_link_libraries(repro_support PUBLIC repro repro_fmt)
target_link_options(repro_support INTERFACE -static-libstdc++ -static-libgcc)
target_include_directories(repro_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(repro_support PRIVATE XXH_INLINE_ALL)

add_subdirectory(cases)
add_subdirectory(compare)
add_subdirectory(dumps)
add_subdirectory(check)
add_subdirectory(testing)
