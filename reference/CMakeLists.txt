find_library(MPFR_LIBRARY libmpfr.a REQUIRED)
find_library(GMP_LIBRARY libgmp.a REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/multiprecision/cpp_int.hpp REQUIRED)

# It uses the public types, and links none of the library.
add_library(repro_reference STATIC error_bound.cpp exact_integer.cpp exact_mpfr.cpp formats.cpp ordered_model.cpp
                                   ordered_tree.cpp)
target_include_directories(repro_reference SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_link_libraries(repro_reference PRIVATE ${MPFR_LIBRARY} ${GMP_LIBRARY})
