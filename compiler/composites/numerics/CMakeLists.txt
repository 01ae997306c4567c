graft_library(graft_numerics
  SOURCES
    complex_functions.cc
    fft.cc
    float_bits.cc
    linear_algebra.cc
    random_bits.cc
    selection.cc
    special_functions.cc
    spectral.cc
  PUBLIC graft_ir)
