add_library(weft_test_support STATIC bytes.cpp child.cpp endpoint.cpp fabric.cpp host.cpp progress.cpp)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_test_support PUBLIC GTest::gtest PkgConfig::libfabric Threads::Threads)

# Every build compiles it, so that it is linted.
add_library(tsan_ordering OBJECT tsan_ordering.cpp)
if(WEFT_SANITIZE MATCHES thread)
  target_sources(weft-fi PRIVATE $<TARGET_OBJECTS:tsan_ordering>)
  target_link_options(weft-fi PRIVATE LINKER:--wrap=syscall,--wrap=mmap,--wrap=munmap)
endif()
