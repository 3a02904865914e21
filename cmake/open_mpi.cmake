# Looks for the internal headers of Open MPI 4.1, which Debian installs and most others do not. If they are there,
# WEFT_OPEN_MPI_RELEASE and WEFT_OPEN_MPI_PACKAGE name the one build of Open MPI that weft's components may load into.
option(WEFT_BUILD_OPEN_MPI "Build weft's components for Open MPI, if its internal headers are installed" ON)
set(WEFT_OPEN_MPI_RELEASE "")
set(WEFT_OPEN_MPI_PACKAGE "")

if(WEFT_BUILD_OPEN_MPI)
  pkg_check_modules(open_mpi IMPORTED_TARGET ompi-c)
endif()
if(WEFT_BUILD_OPEN_MPI AND open_mpi_FOUND AND open_mpi_VERSION MATCHES "^4\\.1\\.")
  find_file(WEFT_OPAL_CONFIG opal_config.h PATHS ${open_mpi_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE)
  find_file(WEFT_PML_HEADER ompi/mca/pml/pml.h PATHS ${open_mpi_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE)
  if(WEFT_OPAL_CONFIG AND WEFT_PML_HEADER)
    file(STRINGS ${WEFT_OPAL_CONFIG} package REGEX "^#define OPAL_PACKAGE_STRING ")
    string(REGEX REPLACE "^[^\"]*\"(.*)\"$" "\\1" WEFT_OPEN_MPI_PACKAGE "${package}")
    set(WEFT_OPEN_MPI_RELEASE ${open_mpi_VERSION})
  endif()
endif()
message(STATUS "Components for Open MPI: ${WEFT_OPEN_MPI_RELEASE} ${WEFT_OPEN_MPI_PACKAGE}")
