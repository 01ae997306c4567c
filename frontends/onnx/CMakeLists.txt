graft_library(graft_onnx SOURCES import.cc PUBLIC graft_ir)
