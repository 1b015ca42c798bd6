find_package(GTest REQUIRED)
include(GoogleTest)

set(BRAZE_TEST_FILES * CACHE STRING "The files of tests to build, as a list of patterns without _test.cpp")
list(TRANSFORM BRAZE_TEST_FILES APPEND _test.cpp OUTPUT_VARIABLE test_patterns)
file(GLOB test_sources CONFIGURE_DEPENDS ${test_patterns} support/*.cpp)
add_library(braze_test_objects OBJECT ${test_sources})
# The time goes into compiling kernels, not into the tests' own code.
target_compile_options(braze_test_objects PRIVATE -O0)
target_precompile_headers(braze_test_objects PRIVATE support/fixture.h)
target_include_directories(braze_test_objects PRIVATE .)
target_link_libraries(braze_test_objects PUBLIC braze_shim GTest::gtest)

# The same tests twice: the shim needs the sanitizers' run time in the process, and the CUDA driver cannot bear it.
foreach(binary braze_tests braze_shim_tests)
  add_executable(${binary})
  target_link_libraries(${binary} PRIVATE braze_test_objects)
  set_target_properties(${binary} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
target_link_options(braze_shim_tests PRIVATE -fsanitize=address,alignment)
gtest_discover_tests(braze_tests TEST_FILTER -*Shim*:NoCompiler* NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
gtest_discover_tests(braze_shim_tests TEST_FILTER *Shim* NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
add_test(NAME NoCompilerTest COMMAND braze_tests --gtest_filter=NoCompilerTest.*)
set_tests_properties(NoCompilerTest PROPERTIES ENVIRONMENT BRAZE_CXX=/nonexistent FAIL_REGULAR_EXPRESSION SKIPPED)
