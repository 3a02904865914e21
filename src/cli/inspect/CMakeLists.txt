add_library(weft_inspect STATIC collect.cpp inspect.cpp json.cpp snapshot.cpp text.cpp)
