add_library(weft_exec STATIC bridge.cpp container.cpp exec.cpp relayed.cpp spawn.cpp supervisor.cpp watchdog.cpp wrapped.cpp)
target_compile_definitions(weft_exec PRIVATE WEFT_LIBRARY_ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")

add_library(mca_hook_weftspawn MODULE spawn_hook.cpp)
set_target_properties(mca_hook_weftspawn PROPERTIES
  PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEFT_ALIAS_DIR}/openmpi)
target_link_options(mca_hook_weftspawn PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/ompi/exports.map)
install(TARGETS mca_hook_weftspawn LIBRARY DESTINATION ${WEFT_ALIAS_DIR}/openmpi)
