file(READ page.html page)
configure_file(page.hpp.in cli/report/page.hpp @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)

add_library(weft_report STATIC
  collector.cpp courier.cpp file.cpp findings.cpp html.cpp rank_counts.cpp recorder.cpp report.cpp text.cpp)
target_include_directories(weft_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft_report PUBLIC weft_runtime PRIVATE weft_inspect)
