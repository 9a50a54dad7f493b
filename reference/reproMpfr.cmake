# Defines repro::mpfr if MPFR and GMP are found. Both this build and its users' builds read it.
find_library(REPRO_MPFR_LIBRARY mpfr)
find_library(REPRO_GMP_LIBRARY gmp)
if(REPRO_MPFR_LIBRARY AND REPRO_GMP_LIBRARY AND NOT TARGET repro::mpfr)
  add_library(repro::mpfr INTERFACE IMPORTED)
  target_link_libraries(repro::mpfr INTERFACE ${REPRO_MPFR_LIBRARY} ${REPRO_GMP_LIBRARY})
endif()
