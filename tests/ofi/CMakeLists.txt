add_library(ofi_fixture STATIC fixture.cpp)
target_link_libraries(ofi_fixture PUBLIC weft_test_support)

weft_add_test(ofi_test NODES 3
  SOURCES
    addresses_test.cpp
    atomics_test.cpp
    completions_test.cpp
    connections_test.cpp
    counters_test.cpp
    endpoints_test.cpp
    flow_test.cpp
    getinfo_test.cpp
    limits_test.cpp
    matching_test.cpp
    messages_test.cpp
    regions_test.cpp
    rma_test.cpp
    settings_test.cpp
    triggers_test.cpp
    waiting_test.cpp
  LIBRARIES ofi_fixture)
if(NOT WEFT_SANITIZE)
  target_sources(ofi_test PRIVATE allocation_test.cpp)
endif()
add_dependencies(ofi_test weft-fi)

weft_add_test(gni_test NODES 2 SOURCES gni_test.cpp LIBRARIES ofi_fixture)
target_compile_definitions(gni_test PRIVATE WEFT_GNI_DIR="${PROJECT_BINARY_DIR}/${WEFT_ALIAS_DIR}/gni")
add_dependencies(gni_test gni-fi)

# These reach the provider only through its C interface. UBSan in their own code adds half to the time to compile them.
foreach(program ofi_test gni_test)
  target_compile_options(${program} PRIVATE -fno-sanitize=undefined)
endforeach()
