# A user's project. use_install.py writes scale.onnx and offset.npy beside this file.
cmake_minimum_required(VERSION 3.21)
project(TwoModels C CXX)

find_package(Graft 0.1 REQUIRED)

graft_add_model(scale MODEL "modèle un/scale.onnx" DIMS n=2)
graft_add_model(shift MODEL shift.graft SHARED NAME mover BIND offset=offset.npy)
graft_add_model(tool MODEL shift.graft EXECUTABLE)

add_executable(app app.c)
target_link_libraries(app PRIVATE scale shift)

add_executable(traced traced.cc)
target_link_libraries(traced PRIVATE Graft::trace)
