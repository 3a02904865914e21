add_library(weft_exec STATIC bridge.cpp container.cpp exec.cpp ptracer.cpp relayed.cpp reported.cpp spawn.cpp supervisor.cpp watchdog.cpp wrapped.cpp)
target_link_libraries(weft_exec PRIVATE weft_report)
target_compile_definitions(weft_exec PRIVATE WEFT_LIBRARY_ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
