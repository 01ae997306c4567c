graft_library(graft_codegen
  SOURCES codegen.cc entry.cc object_file.cc prepare.cc profile.cc summary.cc
  PUBLIC graft_ir graft_schedules
  PRIVATE graft_llvm graft_lower graft_passes graft_plan graft_runtime)
