graft_library(graft_test_graphs SOURCES test_graphs.cc PUBLIC graft_eval graft_text)

graft_test(text_test SOURCES handles_test.cc text_test.cc LIBRARIES graft_test_graphs)
target_compile_definitions(text_test PRIVATE
  GRAFT_MANUAL="${PROJECT_SOURCE_DIR}/docs/graft-text.md"
  GRAFT_VERSION_1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/version1.graft")
