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
