# Each test_NAME.py is the test jobs.NAME.
file(GLOB job_tests CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS job_tests)
  string(REGEX REPLACE ".*/test_(.*)\\.py$" "jobs.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${WEFT_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 900
    LABELS jobs
    RUN_SERIAL ON
    ENVIRONMENT "WEFT_BUILD_DIR=${PROJECT_BINARY_DIR};WEFT_CONDA_DIR=${WEFT_CONDA_DIR}")
endforeach()
