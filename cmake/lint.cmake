# clang-tidy spends most of its time in system headers, again for each unit. So the lint preset shows it several targets
# as one unit. A target that is not named here is checked by itself.
function(lint_together name)
  add_library(lint_${name} OBJECT EXCLUDE_FROM_ALL)
  foreach(target IN LISTS ARGN)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    list(TRANSFORM sources PREPEND ${folder}/)
    target_sources(lint_${name} PRIVATE ${sources})
    target_compile_definitions(lint_${name} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
    target_include_directories(lint_${name} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endfunction()

lint_together(provider weft_os weft_link weft_core weft_ofi)
lint_together(command weft_pmi weft_cli weft_bench weft_doctor weft_exec weft_inspect weft)
lint_together(unit_tests sim_world units_test pmi_test)
lint_together(api_tests weft_test_support ofi_fixture ofi_test gni_test)
