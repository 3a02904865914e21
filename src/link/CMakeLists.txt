pkg_check_modules(libsodium REQUIRED IMPORTED_TARGET libsodium)
find_package(Boost 1.66 REQUIRED)

add_library(weft_link STATIC
  address.cpp
  attendant.cpp
  failure.cpp
  hub.cpp
  kernel/binding.cpp
  kernel/kernel_network.cpp
  link.cpp
  rota.cpp
  self_link.cpp
  service.cpp
  setup/dial.cpp
  setup/handshake.cpp
  setup/loss_notices.cpp
  setup/port.cpp
  setup/switchboard.cpp
  shm/commons.cpp
  shm/cross_memory.cpp
  shm/shm_link.cpp
  tcp/send_queue.cpp
  tcp/tcp_link.cpp
  tcp/tcp_receive.cpp
  tcp/tcp_send.cpp)
target_link_libraries(weft_link PUBLIC weft_os Boost::headers PkgConfig::libsodium)
