add_library(weft_link STATIC
  address.cpp
  failure.cpp
  handshake/dial.cpp
  handshake/handshake.cpp
  handshake/port.cpp
  kernel/binding.cpp
  kernel/kernel_network.cpp
  link.cpp
  poll_scheduler.cpp
  progress/async_progress.cpp
  progress/service.cpp
  self/self_link.cpp
  session/connection_manager.cpp
  session/loss_notices.cpp
  session/session.cpp
  session/session_table.cpp
  shm/cross_memory.cpp
  shm/shared_segment.cpp
  shm/shm_link.cpp
  tcp/frame_reader.cpp
  tcp/send_queue.cpp
  tcp/tcp_link.cpp)
target_link_libraries(weft_link PUBLIC weft_os Boost::headers PkgConfig::libsodium)
