weft_add_test(pmi_test SOURCES wire_test.cpp LIBRARIES weft_pmi rapidcheck)
set_property(TEST pmi_test APPEND PROPERTY ENVIRONMENT RC_PARAMS=seed=1)
