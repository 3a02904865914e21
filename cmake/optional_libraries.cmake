# CPack runs this before dpkg-shlibdeps. Only Open MPI itself loads weft's components for it, so the package must not
# depend on its libraries.
if(CPACK_GENERATOR STREQUAL DEB)
  file(WRITE ${CPACK_TEMPORARY_DIRECTORY}/debian/shlibs.local "libmpi 40\nlibopen-pal 40\nlibopen-rte 40\n")
endif()
