#include "compiler/emit/embedded.h"

// Defines `function` to return the bytes of the file at `path`.
// ccache sees the .incbin directive below, and knows not to cache this file.
#define GRAFT_EMBED(function, path)                                             \
  asm(".pushsection .rodata\n"                                                  \
      ".balign 16\n"                                                            \
      "graft_begin_" #function ": .incbin \"" path                              \
      "\"\n"                                                                    \
      "graft_end_" #function                                                    \
      ":\n"                                                                     \
      ".popsection\n");                                                         \
  extern "C" [[gnu::visibility("hidden")]] const char graft_begin_##function[]; \
  extern "C" [[gnu::visibility("hidden")]] const char graft_end_##function[];   \
  std::string_view function() { return {graft_begin_##function, graft_end_##function}; }

namespace graft {

GRAFT_EMBED(CoreHeader, GRAFT_CORE_HEADER)
GRAFT_EMBED(RuntimeArchive, GRAFT_RUNTIME_ARCHIVE)
GRAFT_EMBED(ProgramArchive, GRAFT_PROGRAM_ARCHIVE)

}  // namespace graft
