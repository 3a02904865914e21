# These tests are part of units_test, in ../core.
