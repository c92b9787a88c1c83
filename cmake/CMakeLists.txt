# Builds the recorder, and installs it with the CMake module and the PATH wrappers. pip runs this.
cmake_minimum_required(VERSION 3.25)
project(passsearch_recorder LANGUAGES CXX)

set(PASSSEARCH_CUDA_INCLUDE "" CACHE PATH "A folder with cuda.h and cupti.h; empty finds a CUDA toolkit")
if(NOT PASSSEARCH_CUDA_INCLUDE)
  find_package(CUDAToolkit REQUIRED)
  set(PASSSEARCH_CUDA_INCLUDE ${CUDAToolkit_INCLUDE_DIRS} "${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include")
endif()
find_package(Threads REQUIRED)

set(top "${CMAKE_CURRENT_SOURCE_DIR}/..")
set(sources allocations graphs injection launch modules output parts profile save settings snapshot textures)
list(TRANSFORM sources REPLACE ".+" "${top}/passsearch/record/native/\\0.cpp")
add_library(passsearch_recorder MODULE ${sources})
target_compile_features(passsearch_recorder PRIVATE cxx_std_17)
target_compile_options(passsearch_recorder PRIVATE -Wall -Wextra)
target_include_directories(passsearch_recorder SYSTEM PRIVATE ${PASSSEARCH_CUDA_INCLUDE})
target_link_libraries(passsearch_recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(passsearch_recorder PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

install(TARGETS passsearch_recorder DESTINATION .)
install(FILES PassSearch.cmake DESTINATION cmake)
install(DIRECTORY "${top}/toolchain_wrappers" DESTINATION . USE_SOURCE_PERMISSIONS)
