graft_library(graft_test_graphs SOURCES test_graphs.cc PUBLIC graft_eval graft_text)

graft_test(text_test SOURCES text_test.cc LIBRARIES graft_test_graphs)
target_compile_definitions(text_test PRIVATE GRAFT_MANUAL="${PROJECT_SOURCE_DIR}/docs/graft-text.md")
