graft_library(graft_random_graphs
  SOURCES random_graph.cc random_values.cc
  PUBLIC graft_test_graphs)

graft_test(random_passes_test
  SOURCES random_passes_test.cc
  LIBRARIES graft_passes graft_random_graphs)
