set(sources collect.cpp inspect.cpp json.cpp snapshot.cpp text.cpp)
target_sources(weft PRIVATE ${sources})
# None of this is hot, and full optimization doubles the time to compile it.
set_source_files_properties(${sources} TARGET_DIRECTORY weft PROPERTIES COMPILE_OPTIONS -O1)
