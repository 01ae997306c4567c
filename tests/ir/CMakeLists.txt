graft_test(ir_test SOURCES builder_test.cc dim_test.cc LIBRARIES graft_ir)
