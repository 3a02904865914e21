# One program for the three lower layers, which saves compiling GoogleTest's header twice more.
weft_add_test(units_test
  SOURCES long_waits_test.cpp matcher_test.cpp
    ../link/commons_test.cpp ../link/address_test.cpp ../link/ring_test.cpp ../link/send_queue_test.cpp
    ../os/alarm_test.cpp
    ../os/biased_lock_test.cpp
  LIBRARIES sim_world rapidcheck)
set_property(TEST units_test APPEND PROPERTY ENVIRONMENT RC_PARAMS=seed=1)
