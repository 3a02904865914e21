add_library(weft_ofi OBJECT
  address_format.cpp
  address_vector.cpp
  atomic.cpp
  completion_queue.cpp
  counter.cpp
  domain.cpp
  endpoint/active_endpoint.cpp
  endpoint/bindings.cpp
  endpoint/connected_endpoint.cpp
  endpoint/endpoint.cpp
  endpoint/options.cpp
  endpoint/passive_endpoint.cpp
  endpoint/scalable_endpoint.cpp
  endpoint/shared_contexts.cpp
  event_queue.cpp
  fabric.cpp
  getinfo.cpp
  gni/extensions.cpp
  memory_region.cpp
  messages.cpp
  object.cpp
  offer.cpp
  provider.cpp
  rma.cpp
  transfers.cpp
  triggered.cpp
  waitable.cpp
  waiting.cpp)
target_compile_definitions(weft_ofi PRIVATE
  WEFT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR}
  WEFT_VERSION_MINOR=${PROJECT_VERSION_MINOR})
target_link_libraries(weft_ofi PUBLIC weft_runtime PkgConfig::libfabric ${CMAKE_DL_LIBS})

# A wide load of what was just stored in narrow pieces, and x86's string instructions, both wait for all earlier stores.
# On the data path those include a cache line that the peer holds, which would cut the message rate to a third.
foreach(layer weft_link weft_core weft_ofi)
  target_compile_options(${layer} PRIVATE -fno-tree-slp-vectorize)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${layer} PRIVATE
      $<$<CONFIG:Release>:-mmemset-strategy=vector_loop:512:noalign$<COMMA>libcall:-1:noalign>)
  endif()
endforeach()

# A library for libfabric to load. It stays loaded, since its thread and fork handlers may outlive libfabric's dlclose.
function(add_provider name folder)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
  install(TARGETS ${name} LIBRARY DESTINATION ${folder} COMPONENT provider)
endfunction()

add_provider(weft-fi ${WEFT_PROVIDER_DIR})
target_link_libraries(weft-fi PRIVATE weft_ofi)

foreach(alias gni tcp)
  add_provider(${alias}-fi ${WEFT_ALIAS_DIR}/${alias} alias.cpp)
  target_compile_definitions(${alias}-fi PRIVATE WEFT_ALIAS=${alias})
  target_include_directories(${alias}-fi SYSTEM PRIVATE ${libfabric_INCLUDE_DIRS})
  target_link_libraries(${alias}-fi PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(${alias}-fi weft-fi)
endforeach()
install(FILES gni/fi_ext_gni.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/weft COMPONENT provider)
