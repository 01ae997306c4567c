add_subdirectory(text)
add_subdirectory(onnx)
add_subdirectory(mlir)
add_subdirectory(stablehlo)
add_subdirectory(tensorflow)
add_subdirectory(trace)

graft_library(graft_load
  SOURCES load.cc
  PUBLIC graft_ir
  PRIVATE graft_llvm graft_onnx graft_passes graft_stablehlo graft_tensorflow graft_text)
