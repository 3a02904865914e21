add_library(weft_os STATIC
  alarm.cpp
  biased_lock.cpp
  descriptor.cpp
  error.cpp
  exit_status.cpp
  idler.cpp
  interfaces.cpp
  memory_access.cpp
  named_memory.cpp
  polling.cpp
  process.cpp
  quantity.cpp
  shared_memory.cpp
  signals.cpp
  socket.cpp
  socket_address.cpp)
target_link_libraries(weft_os PUBLIC Threads::Threads rt)
