graft_library(graft_gpu_schedules SOURCES code.cc product.cc teams.cc updates.cc)
