graft_library(graft_schedules SOURCES target.cc PRIVATE Halide::Halide)
