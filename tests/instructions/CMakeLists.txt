# For tools/count-instructions.
add_executable(small_message small_message.cpp)
target_link_libraries(small_message PRIVATE weft_test_support)
