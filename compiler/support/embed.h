#pragma once

#include <string_view>

// Defines `function` to return the bytes of the file at `path`. A compiler cache does not look at
// that file, so whatever uses this should also include its digest.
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
