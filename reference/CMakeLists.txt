find_library(MPFR_LIBRARY libmpfr.a REQUIRED)
find_library(GMP_LIBRARY libgmp.a REQUIRED)

# It uses the public types, and links none of the library.
add_library(repro_reference STATIC error_bound.cpp ordered_model.cpp)
target_link_libraries(repro_reference PRIVATE ${MPFR_LIBRARY} ${GMP_LIBRARY})
