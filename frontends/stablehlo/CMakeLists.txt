graft_library(graft_stablehlo SOURCES import.cc PUBLIC graft_ir)
