graft_library(graft_codegen SOURCES codegen.cc PUBLIC graft_ir graft_schedules)
