graft_library(graft_plan
  SOURCES coalesce.cc fusion.cc layout.cc legalize.cc packing.cc plan.cc planner.cc
    weights.cc winograd.cc workspace.cc
  PUBLIC graft_kernel graft_schedules
  PRIVATE graft_eval)
