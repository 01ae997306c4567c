graft_test(backend_test
  SOURCES narrow_products_test.cc plan_test.cc schedules_test.cc ../random/compiled_module.cc
  LIBRARIES graft_emit graft_passes graft_plan graft_test_graphs ${CMAKE_DL_LIBS})
