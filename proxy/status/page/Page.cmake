# Joins the status page's files into one document, and that into a source file of the target `status`.
block()
  set(folder "${CMAKE_CURRENT_LIST_DIR}")
  set(scripts dom.js words.js charts.js summary.js endpoints.js quotas.js routes.js timeline.js requests.js
              main.js)
  list(TRANSFORM scripts PREPEND "${folder}/")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${folder}/page.html" "${folder}/style.css"
                                                                 ${scripts})
  foreach(script IN LISTS scripts)
    file(READ "${script}" text)
    string(APPEND PAGE_SCRIPT "${text}\n")
  endforeach()
  file(READ "${folder}/style.css" PAGE_STYLE)
  file(READ "${folder}/page.html" html)
  string(CONFIGURE "${html}" PAGE_TEXT @ONLY)
  configure_file("${folder}/text.cpp.in" status_page.cpp @ONLY)
endblock()
target_sources(status PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/status_page.cpp")
# An edit of the page then compiles nothing else.
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/status_page.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
