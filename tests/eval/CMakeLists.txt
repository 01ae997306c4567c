graft_test(eval_test SOURCES evaluator_test.cc known_values_test.cc LIBRARIES graft_test_graphs)
