# The target `alone` compiles each source and header by itself, syntax only. A unity build cannot notice a
# missing include, because an earlier file of the unit may supply it. Needs the variables of Layers.cmake.
block()
  set(files ${layer_files})
  # A header that a source includes before anything else is already compiled alone there.
  foreach(file IN LISTS layer_files)
    file(STRINGS "${file}" first_include REGEX "^#include" LIMIT_COUNT 1)
    if(file MATCHES "\\.cpp$" AND first_include MATCHES "\"(.+)\"")
      list(REMOVE_ITEM files "${PROJECT_SOURCE_DIR}/${CMAKE_MATCH_1}")
    endif()
  endforeach()

  add_library(alone OBJECT EXCLUDE_FROM_ALL ${files})
  set_target_properties(alone PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF CXX_COMPILER_LAUNCHER ""
                                         COMPILE_WARNING_AS_ERROR ON)
  target_compile_options(alone PRIVATE -UNDEBUG)
  # Parsing these is half of the work, and nearly every file gets them through policies/policy.hpp anyway.
  target_precompile_headers(alone PRIVATE <algorithm> <chrono> <functional> <memory> <optional> <string> <vector>)
  # The sources have no properties in this folder but these, since their own targets are in others.
  set_source_files_properties(${files} PROPERTIES COMPILE_OPTIONS -fsyntax-only)
  list(FILTER files INCLUDE REGEX "\\.hpp$")
  set_source_files_properties(${files} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-fsyntax-only;-xc++-header")

  # It takes the flags of every layer, but links none of them, so nothing has to be built first.
  set(linked "")
  foreach(target IN LISTS layer_targets)
    collect_links(${target})
    target_compile_definitions(alone PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  endforeach()
  list(REMOVE_ITEM linked ${layer_targets})
  target_link_libraries(alone PRIVATE ${linked})
endblock()
