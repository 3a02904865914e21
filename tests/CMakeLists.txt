# The link and core layers with their assertions, which a release build of the provider leaves out.
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  add_library(checked_core ALIAS weft_core)
else()
  add_library(checked_core STATIC)
  foreach(layer link core)
    get_target_property(sources weft_${layer} SOURCES)
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/${layer}/)
    target_sources(checked_core PRIVATE ${sources})
  endforeach()
  target_compile_options(checked_core PUBLIC -UNDEBUG PRIVATE -O1)
  target_include_directories(checked_core SYSTEM PUBLIC ${libfabric_INCLUDE_DIRS})
  target_link_libraries(checked_core PUBLIC weft_os Boost::headers PkgConfig::libsodium PkgConfig::libgcrypt)
endif()

# The simulation's kernel and clock, for whatever needs real contexts in a world that it controls.
add_library(sim_world STATIC sim/connection.cpp sim/process.cpp sim/world.cpp)
target_include_directories(sim_world PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sim_world PUBLIC checked_core)

if(WEFT_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

set(WEFT_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has pytest")
set(WEFT_CONDA_DIR "$ENV{WEFT_CONDA_DIR}")
if(NOT WEFT_CONDA_DIR)
  set(WEFT_CONDA_DIR ${PROJECT_SOURCE_DIR}/build/conda)
endif()

# Runs a GoogleTest program as one test, on the first of NODES namespace nodes, with this build's provider. Where
# namespaces are refused it runs as it is, and cases that need more nodes find no WEFT_NSH and skip. It runs alone, since
# its processes spin while they wait.
#   weft_add_test(NAME [NODES n] SOURCES file... [LIBRARIES library...])
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NODES" "SOURCES;LIBRARIES")
  if(NOT arg_NODES)
    set(arg_NODES 1)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${arg_LIBRARIES})
  # Optimising the tests' own assertions costs more compile time than it saves in running them.
  target_compile_options(${name} PRIVATE -O0)

  set(cluster ${PROJECT_SOURCE_DIR}/tools/cluster --or-here -n ${arg_NODES})
  add_test(NAME ${name} COMMAND ${cluster} $<TARGET_FILE:${name}>)
  set(tests ${name})
  # One binary has to serve both major versions of libfabric, so the tests of its API run in each.
  if(CMAKE_CURRENT_SOURCE_DIR STREQUAL ${PROJECT_SOURCE_DIR}/tests/ofi AND NOT WEFT_SANITIZE MATCHES thread)
    add_test(NAME ${name}.libfabric2
      COMMAND ${cluster} ${PROJECT_SOURCE_DIR}/tools/with-libfabric ${WEFT_CONDA_DIR}/mpich $<TARGET_FILE:${name}>)
    list(APPEND tests ${name}.libfabric2)
  endif()
  set_tests_properties(${tests} PROPERTIES
    TIMEOUT 600
    RUN_SERIAL ON
    SKIP_RETURN_CODE 77
    ENVIRONMENT "FI_PROVIDER_PATH=${PROJECT_BINARY_DIR}/${WEFT_PROVIDER_DIR};FI_PROVIDER=weft")
endfunction()

foreach(folder support core instructions ofi scenarios sim)
  add_subdirectory(${folder})
endforeach()
if(WEFT_BUILD_COMMAND)
  foreach(folder pmi jobs)
    add_subdirectory(${folder})
  endforeach()
endif()
