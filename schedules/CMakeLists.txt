graft_library(graft_schedules
  SOURCES cpu/contraction.cc cpu/loops.cc cpu/plain_pointers.cc cpu/prefetch.cc cpu/tiles.cc
    cpu/word_products.cc target.cc
  PRIVATE Halide::Halide)

add_subdirectory(gpu)
