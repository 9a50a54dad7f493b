# Most of a file's compile time goes to the headers and templates that its neighbours use too. This compiles each
# target's C++ files as one, for each folder and set of options. CMake's own unity build would leave out every file
# that has options of its own, such as those of repro_skip_optimising.

set(REPRO_GROUP_LIST ${PROJECT_BINARY_DIR}/unity/groups.txt) # for the linter, a group on each line
file(WRITE ${REPRO_GROUP_LIST} "")

function(repro_group_sources target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(source_dir ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "^[^$]+\\.cpp$")
  set(groups "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${source_dir} NORMALIZE)
    get_property(alone SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY SKIP_UNITY_BUILD_INCLUSION)
    get_property(definitions SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_DEFINITIONS)
    get_property(options SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
    if(alone OR definitions OR NOT EXISTS ${source})
      continue()
    endif()
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}_${folder}${options}" group)
    list(APPEND groups ${group})
    list(APPEND ${group}_sources ${source})
    set(${group}_options ${options})
  endforeach()

  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    if(NOT ${group}_sources MATCHES ";")
      continue()
    endif()
    set(file ${PROJECT_BINARY_DIR}/unity/${group}.cpp)
    list(TRANSFORM ${group}_sources REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
    string(JOIN "" text ${lines})
    file(CONFIGURE OUTPUT ${file} CONTENT "${text}")
    string(JOIN " " line ${${group}_sources})
    file(APPEND ${REPRO_GROUP_LIST} "${line}\n")
    target_sources(${target} PRIVATE ${file})
    # GCC takes an included file for a header, where types from anonymous namespaces would be a mistake.
    set_property(SOURCE ${file} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS ${${group}_options}
                                                                    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    list(TRANSFORM ${group}_sources PREPEND ${PROJECT_SOURCE_DIR}/)
    set_property(SOURCE ${${group}_sources} TARGET_DIRECTORY ${target} PROPERTY HEADER_FILE_ONLY ON)
  endforeach()
endfunction()

# Groups the files of every target in this folder and below.
function(repro_group_folder folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    repro_group_sources(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    repro_group_folder(${child})
  endforeach()
endfunction()
