target_sources(weft PRIVATE bridge.cpp container.cpp exec.cpp supervisor.cpp)
set_source_files_properties(container.cpp TARGET_DIRECTORY weft PROPERTIES
  COMPILE_DEFINITIONS WEFT_LIBRARY_ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
