set(Boost_USE_STATIC_LIBS ON)
find_package(Boost CONFIG REQUIRED COMPONENTS context)

file(GLOB shim_sources CONFIGURE_DEPENDS *.cpp)
add_library(braze_shim STATIC ${shim_sources})
target_include_directories(braze_shim PUBLIC ..)
target_link_libraries(braze_shim PUBLIC braze braze_dependencies Boost::context ${CMAKE_DL_LIBS})
set_property(SOURCE compiler.cpp PROPERTY COMPILE_DEFINITIONS BRAZE_SHIM_COMPILER="${CMAKE_CXX_COMPILER}"
                                          BRAZE_SHIM_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
