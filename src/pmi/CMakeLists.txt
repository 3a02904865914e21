find_package(fmt REQUIRED)
# Only the headers: the library is loaded when a job needs it.
pkg_check_modules(pmix REQUIRED pmix)

add_library(weft_pmi STATIC
  connection.cpp
  direct_modex.cpp
  job.cpp
  launcher.cpp
  mixed_job.cpp
  node_bus.cpp
  node_map.cpp
  pmix_groups.cpp
  pmix_job.cpp
  pmix_library.cpp
  pmix_server.cpp
  pmix_upcalls.cpp
  relay.cpp
  session.cpp
  wire.cpp
  wire_job.cpp
  wire_server.cpp)
# None of it is hot, and a full optimizer takes much longer.
target_compile_options(weft_pmi PRIVATE -O1)
target_include_directories(weft_pmi SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
target_link_libraries(weft_pmi PUBLIC weft_os PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
