# The doctor reads values too.
add_library(weft_setting_values STATIC setting_values.cpp)
target_link_libraries(weft_setting_values PUBLIC weft_os)

add_library(weft_runtime STATIC alerts.cpp endpoint_group.cpp registry.cpp settings.cpp)
target_compile_definitions(weft_runtime PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_runtime PUBLIC weft_core weft_setting_values)
