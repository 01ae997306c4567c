add_subdirectory(ops)

graft_test(tensorflow_test
  SOURCES evaluate_test.cc tfg_test.cc
  LIBRARIES graft_eval graft_tensorflow)
