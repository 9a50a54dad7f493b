# repro_add_test(<name> <diff|run|verify> <argument>...)
#
# Adds a test that runs repro-check in the current build folder. The arguments are repro-check's own, and may
# hold generator expressions. The name of an executable target directly after `--` stands for its file.
function(repro_add_test name command)
  if(NOT command MATCHES "^(diff|run|verify)$")
    message(FATAL_ERROR "repro_add_test(${name}): the command is \"${command}\" but must be diff, run or verify")
  endif()
  if(NOT TARGET repro::check)
    message(FATAL_ERROR "repro_add_test(${name}) needs repro-check: build repro with REPRO_PROGRAMS=ON")
  endif()

  # A list would drop empty arguments and split those with semicolons, so each is passed by its own variable.
  set(arguments "")
  set(previous "")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    set(argument "${ARGV${index}}")
    if(previous STREQUAL "--" AND TARGET "${argument}")
      set(ARGV${index} "$<TARGET_FILE:${argument}>")
    elseif(argument MATCHES "^(COMMAND|CONFIGURATIONS|WORKING_DIRECTORY|COMMAND_EXPAND_LISTS)$")
      set(ARGV${index} "$<1:${argument}>") # add_test would take it for its own keyword
    endif()
    string(APPEND arguments " \"\${ARGV${index}}\"")
    set(previous "${argument}")
  endforeach()
  cmake_language(EVAL CODE "add_test(NAME \"\${name}\" COMMAND $<TARGET_FILE:repro::check> ${arguments})")
endfunction()
