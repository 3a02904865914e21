find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# What the verbs share is in this folder. Only main.cpp includes anything from theirs.
add_executable(weft
  main.cpp
  channel.cpp
  child.cpp
  detours.cpp
  env.cpp
  installation.cpp
  libfabric.cpp
  libraries.cpp
  message.cpp
  program.cpp
  settings.cpp
  system_call.cpp)
# libfabric is loaded at run time, so only its headers are needed.
target_include_directories(weft PRIVATE ${libfabric_INCLUDE_DIRS})
target_link_libraries(weft PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json weft_pmi ${CMAKE_DL_LIBS})
target_compile_definitions(weft PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Parsing one command line gains nothing from an optimizer, which would spend a minute on CLI11.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The command finds its libraries by their place relative to it, so a prefix can be moved.
foreach(kind PROVIDER ALIAS)
  cmake_path(ABSOLUTE_PATH WEFT_${kind}_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE folder)
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_BINDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE bin)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${bin})
  set_property(SOURCE installation.cpp APPEND PROPERTY COMPILE_DEFINITIONS WEFT_BIN_TO_${kind}_DIR="${folder}")
endforeach()

add_subdirectory(bench)
add_subdirectory(doctor)
add_subdirectory(exec)
add_subdirectory(inspect)

install(TARGETS weft)
install(FILES weft.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME weft)
