find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# What the verbs share is in this folder. Only main.cpp includes anything from theirs.
add_library(weft_cli STATIC
  channel.cpp
  child.cpp
  components.cpp
  detours.cpp
  env.cpp
  hazards.cpp
  imports.cpp
  installation.cpp
  libfabric.cpp
  libraries.cpp
  mapped_file.cpp
  message.cpp
  open_mpi.cpp
  program.cpp
  provider_choice.cpp
  release.cpp
  settings.cpp
  system_call.cpp
  variables.cpp)
# libfabric is loaded at run time, so only its headers are needed.
target_include_directories(weft_cli PUBLIC ${libfabric_INCLUDE_DIRS})
target_link_libraries(weft_cli PUBLIC fmt::fmt nlohmann_json::nlohmann_json weft_pmi weft_setting_values ${CMAKE_DL_LIBS})
target_compile_definitions(weft_cli
  PUBLIC WEFT_VERSION="${PROJECT_VERSION}"
  PRIVATE WEFT_OPEN_MPI_RELEASE="${WEFT_OPEN_MPI_RELEASE}" WEFT_OPEN_MPI_PACKAGE="${WEFT_OPEN_MPI_PACKAGE}")

# The command finds its libraries by their place relative to it, so a prefix can be moved.
foreach(kind PROVIDER ALIAS)
  cmake_path(ABSOLUTE_PATH WEFT_${kind}_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE folder)
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_BINDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE bin)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${bin})
  target_compile_definitions(weft_cli PRIVATE WEFT_BIN_TO_${kind}_DIR="${folder}")
endforeach()

add_executable(weft main.cpp)
target_link_libraries(weft PRIVATE CLI11::CLI11)
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

foreach(verb bench doctor exec inspect report)
  add_subdirectory(${verb})
  target_link_libraries(weft_${verb} PUBLIC weft_cli)
  target_link_libraries(weft PRIVATE weft_${verb})
endforeach()

# Only the benchmark is hot. A full optimizer would double the time to compile the rest, and spend a minute on CLI11.
foreach(target weft_cli weft_doctor weft_exec weft_inspect weft_report)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
target_compile_options(weft PRIVATE -O0)

install(TARGETS weft)
install(FILES weft.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME weft)

set(module_file ${CMAKE_INSTALL_DATADIR}/weft/modulefiles/weft/${PROJECT_VERSION})
file(RELATIVE_PATH up_to_prefix /prefix/${module_file} /prefix)
configure_file(modulefile.in ${PROJECT_BINARY_DIR}/${module_file} @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/${module_file} DESTINATION ${CMAKE_INSTALL_DATADIR}/weft/modulefiles/weft)
