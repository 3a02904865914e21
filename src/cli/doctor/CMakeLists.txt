set(sources
  blockage.cpp
  doctor.cpp
  exchange.cpp
  fabric.cpp
  host.cpp
  json.cpp
  launch.cpp
  loading.cpp
  probe.cpp
  selection.cpp
  text.cpp
  verdict.cpp
  words.cpp)
target_sources(weft PRIVATE ${sources})
# None of this is hot, and full optimization doubles the time to compile it.
set_source_files_properties(${sources} TARGET_DIRECTORY weft PROPERTIES COMPILE_OPTIONS -O1)
