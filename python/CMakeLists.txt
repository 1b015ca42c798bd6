find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB module_sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${module_sources})
target_link_libraries(_core PRIVATE braze braze_dependencies)
nanobind_add_stub(core_stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core
                  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/src/stub_patterns.txt)

set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
# Where NVIDIA's wheels keep NVRTC and cuBLASLt, for CUDA 13 and 12.
set_target_properties(
  braze PROPERTIES INSTALL_RPATH "$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cuda_nvrtc/lib;$ORIGIN/../nvidia/cublas/lib")

if(BRAZE_BUILD_HARNESS)
  add_subdirectory(../tests/python ${PROJECT_BINARY_DIR}/tests/python)
endif()

install(TARGETS _core braze LIBRARY DESTINATION braze)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION braze)
