graft_library(graft_random_graphs
  SOURCES random_graph.cc random_values.cc
  PUBLIC graft_test_graphs)

graft_test(random_passes_test
  SOURCES random_passes_test.cc
  LIBRARIES graft_passes graft_random_graphs)

graft_test(compiled_test
  SOURCES compiled_graphs_test.cc compiled_module.cc compiled_scalars_test.cc
  LIBRARIES graft_emit graft_random_graphs ${CMAKE_DL_LIBS})
