set(sources control_test.cc lazy_test.cc ops_test.cc tree_test.cc)
include_directories("${PROJECT_SOURCE_DIR}")

graft_test(trace_test SOURCES ${sources} LIBRARIES graft_trace)
add_dependencies(trace_test graft)

# `./dev sanitize` builds and runs these. They instrument the library and its tests.
function(sanitized_trace_test suffix sanitizers)
  set(flags -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  graft_trace_library(graft_trace_${suffix})
  target_compile_options(graft_trace_${suffix} PUBLIC ${flags} -O0 -g1)
  target_link_options(graft_trace_${suffix} PUBLIC ${flags})
  add_executable(trace_test_${suffix} ${sources})
  target_link_libraries(trace_test_${suffix}
    PRIVATE graft_trace_${suffix} GTest::gmock GTest::gtest_main)
  add_dependencies(trace_test_${suffix} graft)
  set_target_properties(graft_trace_${suffix} trace_test_${suffix} PROPERTIES
    EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
endfunction()
sanitized_trace_test(asan address,undefined)
sanitized_trace_test(tsan thread)

add_executable(export_transformer "${PROJECT_SOURCE_DIR}/samples/cpp_transformer/export.cc")
add_executable(trace_benchmark "${PROJECT_SOURCE_DIR}/benchmarks/trace_benchmark.cc")
target_compile_options(trace_benchmark PRIVATE -O2)
foreach(program export_transformer trace_benchmark)
  target_link_libraries(${program} PRIVATE graft_trace)
  add_dependencies(${program} graft)
endforeach()
