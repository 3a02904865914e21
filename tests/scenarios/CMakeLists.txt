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
# As in tests/ofi, UBSan is for the provider and not for the scenarios' own code.
target_compile_options(scenarios_test PRIVATE -O0 -fno-sanitize=undefined)
add_dependencies(scenarios_test weft-fi)

# Most scenarios wait for time to pass, so they are cut into parts that run side by side, each in its own cluster.
#   add_scenarios(NAME NODES FILTER [UNDER word...] [CONFIGURATIONS Soak])
function(add_scenarios name nodes filter)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "UNDER")
  add_test(NAME scenarios.${name}
    COMMAND ${PROJECT_SOURCE_DIR}/tools/cluster --or-here -n ${nodes} ${arg_UNDER}
      $<TARGET_FILE:scenarios_test> --gtest_filter=${filter}
    ${arg_UNPARSED_ARGUMENTS})
  # A process that a scenario kills has no status to show a race by.
  set_tests_properties(scenarios.${name} PROPERTIES
    TIMEOUT 600
    SKIP_RETURN_CODE 77
    FAIL_REGULAR_EXPRESSION "WARNING: ThreadSanitizer"
    ENVIRONMENT "FI_PROVIDER_PATH=${PROJECT_BINARY_DIR}/${WEFT_PROVIDER_DIR};FI_PROVIDER=weft")
endfunction()

set(peer_loss PeerLoss.*:SilentHost.*:Closing*)
set(networks BrokenConnection.*:Networks.*:BehindNat.*:PortRange.*)
set(floods Floods.*:TinyMessages.*)
set(scale Scale.*:ManyPeers.*:Shortage.OfCores*)
set(soak Soak.*)
add_scenarios(peer_loss 3 ${peer_loss})
add_scenarios(networks 3 ${networks})
add_scenarios(floods 3 ${floods})
add_scenarios(rest 3 -${peer_loss}:${networks}:${floods}:${scale}:${soak})

if(WEFT_BUILD_COMMAND)
  set(from_a_usual_shell prlimit --nofile=1024: $<TARGET_FILE:weft> exec)
endif()
add_scenarios(scale 8 ${scale} UNDER ${from_a_usual_shell})
add_scenarios(soak 8 ${soak} CONFIGURATIONS Soak UNDER ${from_a_usual_shell})
# Their thousands of handshakes would starve the others of the time that their bounds allow, and the others would add to
# the processor time that they measure.
set_tests_properties(scenarios.scale scenarios.soak PROPERTIES RUN_SERIAL ON)
