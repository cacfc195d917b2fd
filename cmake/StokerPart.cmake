# stoker_part(NAME SOURCES ... [USES parts...] [LIBRARIES ...] [TESTS ...] [TEST_LIBRARIES ...])
#
# Declares the static library stoker_NAME for the current folder, and NAME_test for its tests.
# Each part has an include root of its own that holds only a link to its folder, so including a
# header of a part that is not reached through USES fails to compile.
function(stoker_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;USES;LIBRARIES;TESTS;TEST_LIBRARIES")

  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)

  list(TRANSFORM part_USES PREPEND stoker_)
  add_library(stoker_${name} STATIC ${part_SOURCES})
  target_include_directories(stoker_${name} PUBLIC ${include_root})
  target_link_libraries(stoker_${name} PUBLIC ${part_USES} PRIVATE ${part_LIBRARIES})

  if(STOKER_BUILD_TESTS AND part_TESTS)
    add_executable(${name}_test ${part_TESTS})
    target_link_libraries(${name}_test PRIVATE stoker_${name} GTest::gmock GTest::gtest_main
                                               ${part_TEST_LIBRARIES})
    add_dependencies(engine_tests ${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  endif()
endfunction()
