add_library(weft_os STATIC
  descriptor.cpp)
target_link_libraries(weft_os PUBLIC Threads::Threads)
