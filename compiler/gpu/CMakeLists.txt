graft_library(graft_gpu_kernels
  SOURCES
    associative.cc
    attention.cc
    device_kernel.cc
    lower_contraction.cc
    lower_loops.cc
    lower_sequential.cc
    passes.cc
    runtime_objects.cc
    scalars.cc
  PUBLIC graft_gpu_schedules graft_kernel
  PRIVATE graft_lower graft_plan Halide::Halide)

get_target_property(objects graft_gpu_objects FILES)
get_target_property(folder graft_gpu_objects FOLDER_OF_FILES)
add_dependencies(graft_gpu_kernels graft_gpu_objects)
set(digests "${CMAKE_CURRENT_BINARY_DIR}/digests.h")
add_custom_command(OUTPUT "${digests}"
  COMMAND "${CMAKE_COMMAND}" -E echo "/*" > "${digests}"
  COMMAND "${CMAKE_COMMAND}" -E sha1sum ${objects} >> "${digests}"
  COMMAND "${CMAKE_COMMAND}" -E echo "*/" >> "${digests}"
  DEPENDS ${objects} VERBATIM)
set_property(SOURCE runtime_objects.cc PROPERTY OBJECT_DEPENDS "${digests}")
set_property(SOURCE runtime_objects.cc PROPERTY COMPILE_DEFINITIONS
  GRAFT_DIGESTS="${digests}" GRAFT_GPU_OBJECTS="${folder}")

graft_library(graft_gpu_source
  SOURCES opencl_source.cc ptx_source.cc
  PUBLIC graft_gpu_schedules
  PRIVATE graft_llvm Halide::Halide)

target_sources(graft_codegen PRIVATE device_program.cc gpu_codegen.cc gpu_entry.cc)
target_link_libraries(graft_codegen PRIVATE graft_gpu_kernels graft_gpu_source)
