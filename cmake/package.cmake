# `cpack` builds a .deb. tools/tarball builds the relocatable archive.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VENDOR "The weft authors")
set(CPACK_PACKAGE_CONTACT "The weft authors")
set(CPACK_PACKAGE_DESCRIPTION "\
weft carries messages, tagged messages, RMA and atomics for unmodified MPI and
OpenSHMEM programs: over shared memory inside a node and TCP between nodes.")
set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The command loads libpmix under a PMIx launcher, and runs ip for its benchmark between nodes.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libpmix2, iproute2")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/optional_libraries.cmake)

include(CPack)
