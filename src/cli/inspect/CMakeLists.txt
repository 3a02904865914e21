add_library(weft_inspect STATIC collect.cpp inspect.cpp job.cpp json.cpp snapshot.cpp survey.cpp text.cpp wait_graph.cpp)
