# Where files go, in the build tree and under a prefix alike, so the command finds its provider the same way in both.

# Libraries follow libfabric's own layout (lib, lib64 or lib/TRIPLET). Installing into libfabric's prefix then puts
# the provider where libfabric looks with no settings.
if(NOT DEFINED CMAKE_INSTALL_LIBDIR)
  file(RELATIVE_PATH libfabric_layout ${libfabric_PREFIX} ${libfabric_LIBDIR})
  if(libfabric_layout MATCHES "^lib")
    set(CMAKE_INSTALL_LIBDIR ${libfabric_layout} CACHE PATH "Library folder, relative to the prefix")
  endif()
endif()
include(GNUInstallDirs)

if(IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR} OR IS_ABSOLUTE ${CMAKE_INSTALL_BINDIR})
  message(FATAL_ERROR "CMAKE_INSTALL_LIBDIR and CMAKE_INSTALL_BINDIR must be relative to the prefix, as in lib64")
endif()

set(WEFT_PROVIDER_DIR ${CMAKE_INSTALL_LIBDIR}/libfabric)
set(WEFT_ALIAS_DIR ${CMAKE_INSTALL_LIBDIR}/weft)
