graft_test(passes_test
  SOURCES passes_test.cc simplify_test.cc
  LIBRARIES graft_passes graft_test_graphs)
