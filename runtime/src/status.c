#include "graft/core.h"

const char* graft_status_text(graft_status status) {
  switch (status) {
    case GRAFT_OK:
      return "ok";
    case GRAFT_BAD_ARGUMENT:
      return "bad argument";
    case GRAFT_BAD_DIMENSIONS:
      return "bad dimensions";
    case GRAFT_WORKSPACE_TOO_SMALL:
      return "workspace too small";
    case GRAFT_RESULT_TOO_SMALL:
      return "result too small";
    case GRAFT_ASSERTION_FAILED:
      return "assertion failed";
    case GRAFT_BAD_WEIGHTS:
      return "bad weights";
    case GRAFT_OUT_OF_MEMORY:
      return "out of memory";
    case GRAFT_UNSUPPORTED_CPU:
      return "unsupported CPU";
    case GRAFT_NO_DEVICE:
      return "no device";
    case GRAFT_DEVICE_ERROR:
      return "device error";
    case GRAFT_STATE_TOO_SMALL:
      return "state too small";
  }
  return "unknown status";
}
