# Parsing these is over a quarter of a typical file's compile time.
file(CONFIGURE OUTPUT common_headers.cc CONTENT "")
add_library(common_headers OBJECT ${PROJECT_BINARY_DIR}/common_headers.cc)
target_link_libraries(common_headers PRIVATE fmt::fmt Threads::Threads)
set(headers
  <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <filesystem> <functional> <map>
  <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <string> <thread> <variant> <vector>
  <fmt/format.h> <fmt/ranges.h>)
target_precompile_headers(common_headers PRIVATE ${headers})
# ccache hashes this in place of the precompiled header, which differs between checkouts.
file(WRITE ${PROJECT_BINARY_DIR}/CMakeFiles/common_headers.dir/cmake_pch.hxx${CMAKE_PCH_EXTENSION}.sum
     "${headers}")
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)  # its file names the checkout, so it is not to be shared
  set_property(TARGET common_headers PROPERTY CXX_COMPILER_LAUNCHER "")
endif()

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
  target_precompile_headers(stoker_${name} REUSE_FROM common_headers)

  if(STOKER_BUILD_TESTS AND part_TESTS)
    add_executable(${name}_test ${part_TESTS})
    target_link_libraries(${name}_test PRIVATE stoker_${name} GTest::gmock GTest::gtest_main
                                               ${part_TEST_LIBRARIES})
    target_compile_options(${name}_test PRIVATE -fPIC)  # as the headers were precompiled
    target_precompile_headers(${name}_test REUSE_FROM common_headers)
    add_dependencies(engine_tests ${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
      "TSAN_OPTIONS=suppressions='${PROJECT_SOURCE_DIR}/cmake/tsan-suppressions.txt'")
  endif()
endfunction()
