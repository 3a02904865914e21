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
# namespaces are refused it runs as it is, and cases that need more nodes find no WEFT_NSH and skip.
#   weft_add_test(NAME [NODES n] SOURCES file... [LIBRARIES library...])
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NODES" "SOURCES;LIBRARIES")
  if(NOT arg_NODES)
    set(arg_NODES 1)
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${arg_LIBRARIES})
  target_precompile_headers(${name} PRIVATE <gtest/gtest.h>)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tools/cluster --or-here -n ${arg_NODES} $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 600
    ENVIRONMENT "FI_PROVIDER_PATH=${PROJECT_BINARY_DIR}/${WEFT_PROVIDER_DIR};FI_PROVIDER=weft")
endfunction()

foreach(folder support os link core ofi scenarios sim)
  add_subdirectory(${folder})
endforeach()
if(WEFT_BUILD_COMMAND)
  foreach(folder pmi cli jobs)
    add_subdirectory(${folder})
  endforeach()
endif()
