# The module stays in the build folder, where the tests find it.
nanobind_add_module(_harness NB_SUPPRESS_WARNINGS harness.cpp)
target_link_libraries(_harness PRIVATE braze_shim)
target_include_directories(_harness PRIVATE ${PROJECT_SOURCE_DIR}/python/src)
