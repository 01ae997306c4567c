add_subdirectory(text)
add_subdirectory(onnx)
add_subdirectory(mlir)
add_subdirectory(stablehlo)
