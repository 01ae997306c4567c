# Run by `cmake --install`. Copies `linker`, and the shared libraries that it and `compiler` load,
# but for those that match `left_out` and those that every Linux system has.

cmake_policy(VERSION 3.28)
set(private "${CMAKE_INSTALL_PREFIX}/lib/graft")
file(REAL_PATH "${linker}" linker)
file(INSTALL "${linker}" DESTINATION "${private}/libexec" TYPE PROGRAM RENAME ld.lld)

foreach(program IN ITEMS "${compiler}" "${linker}")
  # The dynamic loader knows best where each library is.
  execute_process(COMMAND ldd "${program}" OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  if(listing MATCHES "([^\t\n ]+) => not found")
    message(FATAL_ERROR "${program} needs ${CMAKE_MATCH_1}, which is missing")
  endif()
  string(REGEX MATCHALL "[^\t\n ]+ => [^\n]+ \\(0x" lines "${listing}")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "^([^ ]+) => (.+) \\(0x$" line "${line}")
    set(name "${CMAKE_MATCH_1}")
    file(REAL_PATH "${CMAKE_MATCH_2}" library)
    if(name MATCHES "^(/|lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so)" OR name IN_LIST copied
       OR (left_out AND name MATCHES "${left_out}"))
      continue()
    endif()
    list(APPEND copied "${name}")
    # Under the name that it is loaded by, since a wheel cannot hold links.
    file(INSTALL "${library}" DESTINATION "${private}/lib" TYPE FILE RENAME "${name}")
  endforeach()
endforeach()
