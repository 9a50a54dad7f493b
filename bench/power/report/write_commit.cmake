# Runs at every build, and touches OUTPUT only when the commit of SOURCE has changed.
cmake_minimum_required(VERSION 3.22)
set(commit unknown)
find_package(Git QUIET)
# Without this test, a copy inside another project would take that one's commit.
if(GIT_FOUND AND EXISTS ${SOURCE}/.git)
  execute_process(COMMAND ${GIT_EXECUTABLE} -C ${SOURCE} rev-parse --short=12 HEAD
                  OUTPUT_VARIABLE head RESULT_VARIABLE failed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  execute_process(COMMAND ${GIT_EXECUTABLE} -C ${SOURCE} --no-optional-locks status --porcelain
                  OUTPUT_VARIABLE changes ERROR_QUIET)
  if(NOT failed AND changes STREQUAL "")
    set(commit ${head})
  elseif(NOT failed)
    set(commit ${head}-dirty)
  endif()
endif()
file(CONFIGURE OUTPUT ${OUTPUT}
     CONTENT "namespace repro::bench::power {\nextern const char* const kCommit = \"@commit@\";\n}\n" @ONLY)
