# The archive carries the internal objects that it calls, so its users need none of the packages behind them.
add_library(
  repro_testing STATIC
  compare.cpp dump.cpp host_tensor.cpp inputs.cpp invariance.cpp trials.cpp
  $<TARGET_OBJECTS:repro_compare>
  $<TARGET_OBJECTS:repro_shared_objects>)
add_dependencies(repro_testing repro_compare)
target_link_libraries(repro_testing PUBLIC repro PRIVATE $<BUILD_INTERFACE:repro_fmt>)

add_library(repro::testing ALIAS repro_testing)
add_executable(repro::check ALIAS repro-check)
set_target_properties(repro_testing PROPERTIES EXPORT_NAME testing)
set_target_properties(repro-check PROPERTIES EXPORT_NAME check)
install(TARGETS repro_testing repro-check EXPORT reproTestingTargets)
install(EXPORT reproTestingTargets NAMESPACE repro:: DESTINATION ${REPRO_PACKAGE_DIR})
