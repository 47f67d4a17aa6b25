# Fails the build when a file includes a header of a library that its own library does not link, directly or
# through others. The layers are the targets that exist when this file is included; no other list names them.
#
# This file records each target's sources and links. CheckLayers.cmake reads the includes at build time.

# Appends to `targets` the libraries and executables of the folder, and of the folders below it.
function(collect_targets folder)
  get_directory_property(own DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS own)
    get_target_property(type ${target} TYPE)
    if(NOT type STREQUAL "UTILITY")
      list(APPEND targets ${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    collect_targets("${child}")
  endforeach()
  return(PROPAGATE targets)
endfunction()

# Appends to `linked` the target, and every target that it links, directly or through others.
function(collect_links target)
  get_property(real_name TARGET ${target} PROPERTY ALIASED_TARGET)
  list(APPEND linked ${target} ${real_name})
  get_property(for_itself TARGET ${target} PROPERTY LINK_LIBRARIES)
  get_property(for_users TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  foreach(library IN LISTS for_itself for_users)
    if(TARGET "${library}" AND NOT library IN_LIST linked)
      collect_links(${library})
    endif()
  endforeach()
  return(PROPAGATE linked)
endfunction()

# Defines the target `layers`, on which all the others wait. Sets layer_targets and layer_files.
block(PROPAGATE layer_targets layer_files)
  set(targets "")
  collect_targets("${PROJECT_SOURCE_DIR}")
  set(layer_targets ${targets})

  get_directory_property(patterns SUBDIRECTORIES)
  list(TRANSFORM patterns APPEND "/*.[ch]pp")
  file(GLOB_RECURSE layer_files CONFIGURE_DEPENDS ${patterns})

  set(facts "set(root [[${PROJECT_SOURCE_DIR}]])\nset(files [[${layer_files}]])\nset(targets ${targets})\n")
  foreach(target IN LISTS targets)
    set(linked "")
    collect_links(${target})
    get_property(folder TARGET ${target} PROPERTY SOURCE_DIR)
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    list(TRANSFORM sources PREPEND "${folder}/" REGEX "^[^/]")
    string(APPEND facts "set(links_of_${target} ${linked})\nset(sources_of_${target} [[${sources}]])\n")
  endforeach()
  set(facts_file "${PROJECT_BINARY_DIR}/layers/facts.cmake")
  file(CONFIGURE OUTPUT "${facts_file}" CONTENT "@facts@" @ONLY)

  set(check "${CMAKE_CURRENT_LIST_DIR}/CheckLayers.cmake")
  add_custom_command(
    OUTPUT layers/checked
    COMMAND "${CMAKE_COMMAND}" "-DFACTS=${facts_file}" -P "${check}"
    COMMAND "${CMAKE_COMMAND}" -E touch layers/checked
    DEPENDS "${check}" "${facts_file}" ${layer_files}
    COMMENT "Checking that includes follow the layers"
    VERBATIM)
  add_custom_target(layers ALL DEPENDS layers/checked)
  foreach(target IN LISTS targets)
    add_dependencies(${target} layers)
  endforeach()
endblock()
