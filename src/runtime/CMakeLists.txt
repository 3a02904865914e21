# The command reads values too.
add_library(weft_setting_values STATIC setting_values.cpp site_file.cpp)
target_compile_definitions(weft_setting_values PRIVATE
  WEFT_BINDIR="${CMAKE_INSTALL_BINDIR}" WEFT_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
target_link_libraries(weft_setting_values PUBLIC weft_os Boost::headers ${CMAKE_DL_LIBS})

add_library(weft_runtime STATIC alerts.cpp census.cpp endpoint_group.cpp job_watch.cpp registry.cpp settings.cpp)
target_compile_definitions(weft_runtime PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_runtime PUBLIC weft_core weft_setting_values)
