if(REPRO_TESTS)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a) # so that the tests run where MPFR is missing
endif()
include(reproMpfr.cmake)
find_path(REPRO_MPFR_INCLUDE_DIR mpfr.h)
if(NOT TARGET repro::mpfr OR NOT REPRO_MPFR_INCLUDE_DIR)
  if(REPRO_TESTS)
    message(FATAL_ERROR "The tests need MPFR and GMP, as static libraries")
  endif()
  message(STATUS "repro: building without repro::reference, because MPFR or GMP is missing")
  return()
endif()

# Of the library, it uses the public types and the checks of arguments, and no arithmetic.
add_library(repro_reference STATIC exact_mpfr.cpp formats.cpp rows_mpfr.cpp views.cpp)
add_library(repro::reference ALIAS repro_reference)
target_include_directories(repro_reference SYSTEM PRIVATE ${REPRO_MPFR_INCLUDE_DIR})
target_link_libraries(repro_reference PUBLIC repro PRIVATE repro::mpfr)
set_target_properties(repro_reference PROPERTIES EXPORT_NAME reference)
install(TARGETS repro_reference EXPORT reproReferenceTargets)
install(EXPORT reproReferenceTargets NAMESPACE repro:: DESTINATION ${REPRO_PACKAGE_DIR})
install(FILES reproMpfr.cmake DESTINATION ${REPRO_PACKAGE_DIR})

if(REPRO_TESTS)
  find_path(BOOST_INCLUDE_DIR boost/multiprecision/cpp_int.hpp REQUIRED)
  add_library(repro_models STATIC attention_keys.cpp attention_model.cpp attention_mpfr.cpp error_bound.cpp
                                  exact_integer.cpp ordered_model.cpp ordered_tree.cpp rows_model.cpp
                                  selection_model.cpp elementwise/model.cpp elementwise/q8_0.cpp weights/checkpoint.cpp
                                  weights/product.cpp)
  target_include_directories(repro_models SYSTEM PRIVATE ${BOOST_INCLUDE_DIR} ${REPRO_MPFR_INCLUDE_DIR})
  target_link_libraries(repro_models PUBLIC repro_reference)
endif()
