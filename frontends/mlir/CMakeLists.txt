graft_library(graft_mlir
  SOURCES
    bytecode_attributes.cc
    bytecode_reader.cc
    document.cc
    scanner.cc
    text_attributes.cc
    text_parser.cc
  PUBLIC graft_ir)
