# passsearch_target(<name> [MANIFEST <file>])
#
# Compiles a target's CUDA sources through passsearch: it captures them, or with MANIFEST applies that
# manifest. A relative path starts at the current source folder. A launcher that the target already
# has, such as ccache, stays behind ours. Without passsearch-cc on PATH, the target builds plainly.
include_guard(GLOBAL)

function(passsearch_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MANIFEST" "")
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT TARGET "${name}")
    message(FATAL_ERROR "usage: passsearch_target(<existing target> [MANIFEST <file>])")
  endif()
  find_program(PASSSEARCH_CC passsearch-cc)
  if(NOT PASSSEARCH_CC)
    message(WARNING "passsearch-cc was not found, so ${name} builds plainly. Put it on PATH or set PASSSEARCH_CC.")
    return()
  endif()

  set(launcher "${PASSSEARCH_CC}")
  if(DEFINED arg_MANIFEST)
    get_filename_component(manifest "${arg_MANIFEST}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
    list(APPEND launcher "--manifest=${manifest}")
    # Makefiles rebuild when a definition changes, but not when a launcher does.
    string(MD5 stamp "${manifest}")
  else()
    set(stamp capture)
  endif()
  target_compile_definitions("${name}" PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:__PASSSEARCH_BUILD=${stamp}>")
  get_target_property(inner "${name}" CUDA_COMPILER_LAUNCHER)
  if(inner)
    list(APPEND launcher ${inner})
  endif()
  set_property(TARGET "${name}" PROPERTY CUDA_COMPILER_LAUNCHER ${launcher})
endfunction()

# passsearch_add_mlir_kernel(<name> <file.mlir>...)
#
# Adds the kernels of each file to a target. Its sources include "<file>.mlir.h", which declares
# launch_<kernel>(grid, block, arguments..., stream = 0). It needs MLIR, or the file's prepared lowerings beside it.
function(passsearch_add_mlir_kernel name)
  if(NOT ARGN OR NOT TARGET "${name}")
    message(FATAL_ERROR "usage: passsearch_add_mlir_kernel(<existing target> <file.mlir>...)")
  endif()
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "passsearch_add_mlir_kernel needs the CUDA language. Add CUDA to project(), or enable it.")
  endif()
  # `passsearch auto` names the launcher by its path, which may not be on PATH.
  string(REGEX REPLACE "/passsearch-cc(;.*)?$" "" beside_launcher "${CMAKE_CUDA_COMPILER_LAUNCHER}")
  find_program(PASSSEARCH_CC passsearch-cc HINTS ${beside_launcher})
  if(NOT PASSSEARCH_CC)
    message(FATAL_ERROR "MLIR kernels need passsearch-cc. Run `pip install 'passsearch[mlir]'`, and put it on PATH.")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/passsearch-mlir/${name}")
  foreach(source IN LISTS ARGN)
    get_filename_component(source "${source}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
    get_filename_component(file "${source}" NAME)
    if(NOT file MATCHES "\\.mlir$")
      message(FATAL_ERROR "passsearch_add_mlir_kernel takes files whose names end in .mlir, not ${file}.")
    endif()
    execute_process(COMMAND "${PASSSEARCH_CC}" --mlir "${source}" RESULT_VARIABLE failed ERROR_VARIABLE reason)
    if(failed)
      message(FATAL_ERROR "${reason}")
    endif()
    set(inputs "${source}")
    if(EXISTS "${source}.lowered")
      list(APPEND inputs "${source}.lowered")
    endif()
    add_custom_command(
      OUTPUT "${folder}/${file}.cu" "${folder}/${file}.h" "${folder}/${file}.lowered"
      COMMAND "${PASSSEARCH_CC}" --mlir "${source}" "${folder}"
              "for $<JOIN:$<TARGET_PROPERTY:${name},CUDA_ARCHITECTURES>,$<COMMA>>" "${CMAKE_CUDA_COMPILER_LIBRARY_ROOT}/"
      DEPENDS ${inputs}
      COMMENT "Lowering ${file}"
      VERBATIM)
    target_sources("${name}" PRIVATE "${folder}/${file}.cu" "${folder}/${file}.h")
  endforeach()
  target_include_directories("${name}" PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_include_directories("${name}" SYSTEM PUBLIC "$<BUILD_INTERFACE:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>")
endfunction()
