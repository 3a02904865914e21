find_package(nlohmann_json REQUIRED)

target_sources(weft PRIVATE
  bare_memory.cpp
  bare_socket.cpp
  bench.cpp
  channel.cpp
  endpoint.cpp
  fabric_exercise.cpp
  json.cpp
  messages.cpp
  one_sided.cpp
  payload.cpp
  plan.cpp
  process.cpp
  rank.cpp
  remote.cpp
  results.cpp
  table.cpp
  tcp.cpp
  testbed.cpp
  veth.cpp)
target_link_libraries(weft PRIVATE nlohmann_json::nlohmann_json)
