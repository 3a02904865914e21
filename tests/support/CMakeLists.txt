add_library(weft_test_support STATIC bytes.cpp child.cpp endpoint.cpp fabric.cpp host.cpp progress.cpp)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_test_support PUBLIC GTest::gtest PkgConfig::libfabric Threads::Threads)
