add_library(mca_hook_weft MODULE cm_repairs.cpp hook.cpp rdma_repairs.cpp)
set_target_properties(mca_hook_weft PROPERTIES
  PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEFT_ALIAS_DIR}/openmpi)
target_compile_definitions(mca_hook_weft PRIVATE
  WEFT_OPEN_MPI_RELEASE="${WEFT_OPEN_MPI_RELEASE}"
  WEFT_OPEN_MPI_PACKAGE="${WEFT_OPEN_MPI_PACKAGE}")
target_link_libraries(mca_hook_weft PRIVATE weft_os ${CMAKE_DL_LIBS})
target_link_options(mca_hook_weft PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/ompi/exports.map LINKER:-z,defs LINKER:-z,nodelete)
install(TARGETS mca_hook_weft LIBRARY DESTINATION ${WEFT_ALIAS_DIR}/openmpi COMPONENT provider)
