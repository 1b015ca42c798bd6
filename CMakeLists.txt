cmake_minimum_required(VERSION 3.22)
project(braze VERSION 0.1.0 LANGUAGES CXX)

option(BRAZE_BUILD_TESTS "Build the tests" OFF)
option(BRAZE_BUILD_EXAMPLES "Build the examples" OFF)
option(BRAZE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(BRAZE_BUILD_PYTHON "Build the Python module" OFF)
option(BRAZE_BUILD_HARNESS "With that, build the module through which Python tests reach the shim" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# A RUNPATH would hide the interpreter's own search path, and conda's PyTorch would get a second OpenMP runtime and too
# old a C++ library.
add_link_options(-Wl,--disable-new-dtags)
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

# Sources include "braze/...", as users of the installed headers do.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/csrc ${PROJECT_BINARY_DIR}/include/braze SYMBOLIC)

file(GLOB kernel_headers CONFIGURE_DEPENDS csrc/codegen/kernels/*.h csrc/base/scalar_math.h csrc/base/kernel_abi.h)
set(embedded_headers ${PROJECT_BINARY_DIR}/include/embedded_headers.inc)
add_custom_command(
  OUTPUT ${embedded_headers}
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${kernel_headers}" -DROOT=${PROJECT_SOURCE_DIR}/csrc -DOUTPUT=${embedded_headers}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake
  DEPENDS ${kernel_headers} cmake/EmbedHeaders.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
add_library(braze SHARED ${sources} ${embedded_headers})
add_library(braze::braze ALIAS braze)
target_compile_features(braze PUBLIC cxx_std_20)
# The evaluator must wrap integers and round floats as generated kernels do.
target_compile_options(braze PRIVATE -fwrapv -ffp-contract=off -fno-semantic-interposition)
# Eigen's own OpenMP threads would hang in a forked child.
target_compile_definitions(braze PRIVATE EIGEN_DONT_PARALLELIZE)
set_property(SOURCE csrc/runtime/plan.cpp PROPERTY COMPILE_DEFINITIONS BRAZE_DEBUG_BUILD=$<IF:$<CONFIG:Debug>,true,false>)
target_include_directories(braze PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(braze SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/third_party>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/braze/third_party>)
target_link_libraries(braze PRIVATE braze_dependencies braze_hiredis OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
# Without these, another copy of fmt or hiredis in the process could stand in for ours.
target_link_options(braze PRIVATE -Wl,-Bsymbolic-functions -Wl,--exclude-libs,ALL)

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/braze)
  write_basic_package_version_file(brazeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
  install(TARGETS braze EXPORT brazeTargets)
  install(EXPORT brazeTargets NAMESPACE braze:: DESTINATION ${package_folder})
  install(FILES cmake/brazeConfig.cmake ${PROJECT_BINARY_DIR}/brazeConfigVersion.cmake DESTINATION ${package_folder})
  install(DIRECTORY csrc/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze FILES_MATCHING PATTERN *.h)
  install(DIRECTORY third_party DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze)
endif()

if(BRAZE_BUILD_TESTS OR BRAZE_BUILD_HARNESS)
  add_subdirectory(tests/cpp/shim)
endif()
if(BRAZE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(BRAZE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(BRAZE_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(BRAZE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
