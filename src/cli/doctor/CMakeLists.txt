add_library(weft_doctor STATIC
  blockage.cpp
  doctor.cpp
  echo.cpp
  exchange.cpp
  fabric.cpp
  host.cpp
  json.cpp
  launch.cpp
  link_ends.cpp
  link_verdict.cpp
  links.cpp
  loading.cpp
  probe.cpp
  selection.cpp
  text.cpp
  verdict.cpp
  words.cpp)
target_link_libraries(weft_doctor PRIVATE weft_inspect)
