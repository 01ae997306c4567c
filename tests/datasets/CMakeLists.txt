graft_test(datasets_test
  SOURCES dataset_test.cc random_pipelines_test.cc ../random/compiled_module.cc
  LIBRARIES graft_datasets graft_emit graft_test_graphs ${CMAKE_DL_LIBS})
