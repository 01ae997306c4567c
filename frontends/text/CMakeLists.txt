graft_library(graft_text
  SOURCES attributes.cc literals.cc parser.cc printer.cc scanner.cc
  PUBLIC graft_ir)
