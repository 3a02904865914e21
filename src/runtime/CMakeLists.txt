add_library(weft_runtime STATIC endpoint_group.cpp first_cause.cpp registry.cpp setting_values.cpp settings.cpp)
target_compile_definitions(weft_runtime PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_runtime PUBLIC weft_core)
