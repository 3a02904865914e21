add_executable(weft_sim connection.cpp heap.cpp ledger.cpp main.cpp process.cpp rank.cpp simulation.cpp world.cpp)
target_include_directories(weft_sim PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_sim PRIVATE weft_core)
set_source_files_properties(heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# It opens no socket, and so needs no namespace.
if(WEFT_SANITIZE)
  add_test(NAME simulation COMMAND weft_sim --seconds 5)
else()
  add_test(NAME simulation COMMAND weft_sim --seconds 60)
endif()
