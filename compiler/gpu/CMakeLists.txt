target_sources(graft_codegen PRIVATE gpu_codegen.cc)
