# These libraries are compiled into braze, so neither the library nor the wheel needs them at run time. Each is taken
# from the system where it is installed, and downloaded otherwise.
include(FetchContent)
add_library(braze_dependencies INTERFACE)

function(braze_use_headers name header suffix repository tag)
  find_path(BRAZE_${name}_INCLUDE ${header} PATH_SUFFIXES ${name})
  set(folder ${BRAZE_${name}_INCLUDE})
  if(NOT folder)
    FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(folder ${${name}_SOURCE_DIR}/${suffix})
  endif()
  target_include_directories(braze_dependencies SYSTEM INTERFACE ${folder})
endfunction()

braze_use_headers(eigen3 Eigen/Core . https://gitlab.com/libeigen/eigen.git 3.4.0)
braze_use_headers(fmt fmt/core.h include https://github.com/fmtlib/fmt.git 9.1.0)
braze_use_headers(xxhash xxhash.h . https://github.com/Cyan4973/xxHash.git v0.8.1)
braze_use_headers(json nlohmann/json.hpp include https://github.com/nlohmann/json.git v3.11.2)

find_library(BRAZE_hiredis_LIBRARY libhiredis.a)
find_path(BRAZE_hiredis_INCLUDE hiredis.h PATH_SUFFIXES hiredis)
if(BRAZE_hiredis_LIBRARY AND BRAZE_hiredis_INCLUDE)
  add_library(braze_hiredis STATIC IMPORTED)
  set_target_properties(braze_hiredis PROPERTIES IMPORTED_LOCATION ${BRAZE_hiredis_LIBRARY})
  target_include_directories(braze_hiredis SYSTEM INTERFACE ${BRAZE_hiredis_INCLUDE})
else()
  FetchContent_Declare(hiredis GIT_REPOSITORY https://github.com/redis/hiredis.git GIT_TAG v1.2.0 GIT_SHALLOW ON
                       SOURCE_SUBDIR sources-only)
  FetchContent_MakeAvailable(hiredis)
  enable_language(C)
  set(hiredis_sources alloc.c async.c hiredis.c net.c read.c sds.c)
  list(TRANSFORM hiredis_sources PREPEND ${hiredis_SOURCE_DIR}/)
  add_library(braze_hiredis STATIC ${hiredis_sources})
  target_include_directories(braze_hiredis SYSTEM INTERFACE ${hiredis_SOURCE_DIR})
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

# The Toolkit is optional: the library takes only NVTX's header from it.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_include_directories(braze_dependencies SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
endif()
