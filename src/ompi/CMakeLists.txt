# Open MPI looks only in the folder above, where the hook is. The hook shows it this one if it is the right build.
set(component_folder ${WEFT_ALIAS_DIR}/openmpi/${WEFT_OPEN_MPI_RELEASE})

add_library(mca_pml_weft MODULE
  datatype.cpp
  osc/accumulate.cpp
  osc/epochs.cpp
  osc/osc.cpp
  osc/target.cpp
  osc/window.cpp
  pml/pml.cpp
  pml/request.cpp
  transport.cpp)
set_target_properties(mca_pml_weft PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${component_folder})
target_include_directories(mca_pml_weft SYSTEM PRIVATE ${open_mpi_INCLUDE_DIRS})
target_compile_definitions(mca_pml_weft PRIVATE OMPI_SKIP_MPICXX)
target_link_options(mca_pml_weft PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,defs)
install(TARGETS mca_pml_weft LIBRARY DESTINATION ${component_folder} COMPONENT provider)
set(libraries mpi open-pal)
if(WEFT_OPEN_MPI_RELEASE VERSION_LESS 5)
  list(APPEND libraries open-rte)
else()
  list(APPEND libraries pmix)
endif()
foreach(library ${libraries})
  find_library(${library}_file ${library} HINTS ${open_mpi_LIBRARY_DIRS} REQUIRED NO_CACHE)
  target_link_libraries(mca_pml_weft PRIVATE ${${library}_file})
endforeach()
target_link_libraries(mca_pml_weft PRIVATE weft_runtime)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(mca_pml_weft PRIVATE -mcx16)  # Open MPI's inline free lists need it.
endif()
target_compile_options(mca_pml_weft PRIVATE $<TARGET_PROPERTY:weft_core,COMPILE_OPTIONS>)
# Its thread and its exit handlers may outlive Open MPI's dlclose.
target_link_options(mca_pml_weft PRIVATE LINKER:-z,nodelete)

# The pml and the osc share one endpoint, so they are one library under two names.
set(osc_library ${PROJECT_BINARY_DIR}/${component_folder}/mca_osc_weft.so)
add_custom_command(TARGET mca_pml_weft POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink mca_pml_weft.so ${osc_library})
install(FILES ${osc_library} DESTINATION ${component_folder} COMPONENT provider)
