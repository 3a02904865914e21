add_library(weft_core STATIC
  address_table.cpp
  atomics.cpp
  completion_queue.cpp
  crew.cpp
  flow_control.cpp
  inbox.cpp
  inbox_arrivals.cpp
  inbox_envelopes.cpp
  linger.cpp
  mailbox.cpp
  matcher.cpp
  origin_end.cpp
  origin_send.cpp
  outlet.cpp
  peer.cpp
  regions.cpp
  replies.cpp
  routes.cpp
  target.cpp
  triggers.cpp
  worker.cpp
  worker_closing.cpp
  worker_life.cpp
  worker_reports.cpp
  worker_view.cpp)
# Only libfabric's constants are used here, and none of its code.
target_include_directories(weft_core SYSTEM PUBLIC ${libfabric_INCLUDE_DIRS})
target_link_libraries(weft_core PUBLIC weft_link)
