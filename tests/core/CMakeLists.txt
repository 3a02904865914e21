# One program for the three lower layers, which saves compiling GoogleTest's header twice more.
weft_add_test(units_test
  SOURCES
    completions_test.cpp
    diagnostics_test.cpp
    domain_test.cpp
    flow_control_test.cpp
    long_waits_test.cpp
    matcher_test.cpp
    rendezvous_test.cpp
    ../link/address_test.cpp
    ../link/copy_choice_test.cpp
    ../link/damage_test.cpp
    ../link/impostors_test.cpp
    ../link/lanes_test.cpp
    ../link/rails_test.cpp
    ../link/ring_test.cpp
    ../link/send_queue_test.cpp
    ../link/session_state_test.cpp
    ../link/shared_segment_test.cpp
    ../link/vectors_test.cpp
    ../os/alarm_test.cpp
    ../os/biased_lock_test.cpp
    ../os/quantity_test.cpp
  LIBRARIES sim_world rapidcheck)
set_property(TEST units_test APPEND PROPERTY ENVIRONMENT RC_PARAMS=seed=1)
# These have one thread, and move many megabytes.
if(WEFT_SANITIZE MATCHES thread)
  set_property(TEST units_test APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-Lanes.*:Middlebox.*)
endif()
