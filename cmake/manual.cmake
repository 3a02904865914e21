# Turns each docs/man/NAME.SECTION.md into a man page, and installs the licence.
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright COMPONENT provider)

find_program(WEFT_MD2MAN go-md2man)
if(NOT WEFT_MD2MAN)
  message(STATUS "go-md2man is not installed, so no man pages are built")
  return()
endif()

file(GLOB manual_sources CONFIGURE_DEPENDS docs/man/*.[1-8].md)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man)
foreach(source IN LISTS manual_sources)
  cmake_path(GET source STEM LAST_ONLY page)
  string(REGEX MATCH ".$" section ${page})
  if(section EQUAL 7)
    set(component provider)
  elseif(WEFT_BUILD_COMMAND)
    set(component command)
  else()
    continue()
  endif()
  add_custom_command(OUTPUT man/${page} COMMAND ${WEFT_MD2MAN} -in ${source} -out man/${page}
    DEPENDS ${source} VERBATIM)
  add_custom_target(man-${page} ALL DEPENDS man/${page})
  install(FILES ${PROJECT_BINARY_DIR}/man/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section}
    COMPONENT ${component})
endforeach()
