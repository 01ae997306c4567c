cmake_minimum_required(VERSION 3.22)
project(Transformer LANGUAGES C CXX)

find_package(Graft REQUIRED)

add_executable(export_transformer export.cc)
target_link_libraries(export_transformer PRIVATE Graft::trace)

add_custom_command(OUTPUT block.a block.h block.graft COMMAND export_transformer .
  DEPENDS export_transformer)

add_executable(transformer main.c block.h)
target_include_directories(transformer PRIVATE "${PROJECT_BINARY_DIR}")
target_link_libraries(transformer PRIVATE "${PROJECT_BINARY_DIR}/block.a" m)
