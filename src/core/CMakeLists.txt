add_library(weft_core STATIC
  address/address_table.cpp
  address/routes.cpp
  channel/channel.cpp
  channel/operation.cpp
  channel/reply_queue.cpp
  completion/completion_queue.cpp
  completion/completion_sink.cpp
  completion/completions.cpp
  completion/triggers.cpp
  connected_context.cpp
  context.cpp
  diagnostics/inspect.cpp
  diagnostics/rank_tally.cpp
  diagnostics/traffic_report.cpp
  diagnostics/waits.cpp
  domain.cpp
  flow/flow_control.cpp
  flow/inbound_flow.cpp
  linger.cpp
  match/match_queues.cpp
  match/matcher.cpp
  memory/regions.cpp
  message/message_receiver.cpp
  message/rendezvous_receiver.cpp
  message/rendezvous_sender.cpp
  peer.cpp
  progress_set.cpp
  rma/atomics.cpp
  rma/initiator.cpp
  rma/target.cpp
  transmit/answer_queue.cpp
  transmit/transmit_queue.cpp
  worker.cpp)
# Only libfabric's constants are used here, and none of its code.
target_include_directories(weft_core SYSTEM PUBLIC ${libfabric_INCLUDE_DIRS})
target_link_libraries(weft_core PUBLIC weft_link)
