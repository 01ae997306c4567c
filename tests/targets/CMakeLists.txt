graft_test(machine_code_test
  SOURCES machine_code_test.cc
  LIBRARIES graft_llvm graft_machine_code graft_schedules Halide::Halide)
