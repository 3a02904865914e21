add_library(weft_bench STATIC
  access.cpp
  bare_memory.cpp
  bare_socket.cpp
  bench.cpp
  confinement.cpp
  endpoint.cpp
  fabric_exercise.cpp
  host_port.cpp
  json.cpp
  messages.cpp
  network.cpp
  network_tools.cpp
  one_sided.cpp
  payload.cpp
  plan.cpp
  rank.cpp
  remote.cpp
  results.cpp
  table.cpp
  team.cpp
  testbed.cpp
  veth.cpp)
target_link_libraries(weft_bench PRIVATE PkgConfig::libsodium)
