add_executable(scenarios_test
  scenario.cpp
  traffic.cpp
  job.cpp
  closing_test.cpp
  connections_test.cpp
  containers_test.cpp
  firewalls_test.cpp
  floods_test.cpp
  host_process_test.cpp
  networks_test.cpp
  peer_loss_test.cpp
  scale_test.cpp
  shortages_test.cpp
  strangers_test.cpp)
target_link_libraries(scenarios_test PRIVATE GTest::gtest_main weft_test_support)
target_compile_options(scenarios_test PRIVATE -O0)

# Most scenarios wait for time to pass, so they are cut into parts that run side by side, each in its own cluster.
function(add_scenarios name nodes filter)
  add_test(NAME scenarios.${name}
    COMMAND ${PROJECT_SOURCE_DIR}/tools/cluster --or-here -n ${nodes} ${ARGN}
      $<TARGET_FILE:scenarios_test> --gtest_filter=${filter})
  set_tests_properties(scenarios.${name} PROPERTIES
    TIMEOUT 600
    SKIP_RETURN_CODE 77
    ENVIRONMENT "FI_PROVIDER_PATH=${PROJECT_BINARY_DIR}/${WEFT_PROVIDER_DIR};FI_PROVIDER=weft")
endfunction()

set(peer_loss PeerLoss.*:SilentHost.*:Closing*)
set(networks BrokenConnection.*:Networks.*:BehindNat.*:PortRange.*)
set(load Floods.*:TinyMessages.*:CrossedConnects.*:Containers.*)
set(scale Scale.*:ManyPeers.*:Shortage.OfCores*)
add_scenarios(peer_loss 3 ${peer_loss})
add_scenarios(networks 3 ${networks})
add_scenarios(load 3 ${load})
add_scenarios(rest 3 -${peer_loss}:${networks}:${load}:${scale})

if(WEFT_BUILD_COMMAND)
  set(from_a_usual_shell prlimit --nofile=1024: $<TARGET_FILE:weft> exec)
endif()
add_scenarios(scale 8 ${scale} ${from_a_usual_shell})
# Its thousands of handshakes would starve the others of the time that their bounds allow, and they would add to the
# processor time that it measures.
set_tests_properties(scenarios.scale PROPERTIES RUN_SERIAL ON)
