# Builds NAME.cpp and any further sources as fuzz_NAME, which as a test runs for a few seconds.
function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  set_target_properties(fuzz_${name} PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(fuzz_${name} PRIVATE sim_world)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -max_total_time=8 -timeout=60 -len_control=0 -max_len=1024)
endfunction()

add_fuzzer(addresses)
add_fuzzer(frames)
add_fuzzer(handshake)
# An input that once found a fault: a peer that claims the victim's identity, and another peer's port.
add_test(NAME fuzz_handshake.finding COMMAND fuzz_handshake ${CMAKE_CURRENT_SOURCE_DIR}/findings/handshake)
add_fuzzer(pmi_wire ${PROJECT_SOURCE_DIR}/src/pmi/wire.cpp)
add_fuzzer(records)
add_fuzzer(settings ${PROJECT_SOURCE_DIR}/src/runtime/setting_values.cpp)
