set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Most of the compile time is library headers, so the presets compile each library as one unit.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

include_directories("${PROJECT_SOURCE_DIR}")
# Designated initialisers leave the other members at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
# A request makes hundreds of calls into shared libraries, and this spares each a jump.
add_compile_options(-fno-plt)
# Unused code and long relocation tables would count in the idle process's memory.
add_compile_options("$<$<CONFIG:Release>:-ffunction-sections;-fdata-sections>")
add_link_options($<$<CONFIG:Release>:LINKER:--gc-sections>)
include(CheckLinkerFlag)
check_linker_flag(CXX "LINKER:--fatal-warnings,-z,pack-relative-relocs" CAN_PACK_RELOCATIONS)
if(CAN_PACK_RELOCATIONS)
  add_link_options($<$<CONFIG:Release>:LINKER:-z$<COMMA>pack-relative-relocs>)
endif()
# cmake/tune.sh builds twice in one folder: to record a profile, and then to use it.
if(RETRY_PROXY_PROFILE STREQUAL "record")
  add_compile_options(-fprofile-generate)
  add_link_options(-fprofile-generate)
elseif(RETRY_PROXY_PROFILE STREQUAL "use")
  # Threads count without locks, so the counts may disagree a little.
  add_compile_options(-fprofile-use -fprofile-correction)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
elseif(RETRY_PROXY_PROFILE)
  message(FATAL_ERROR "RETRY_PROXY_PROFILE must be record, use or empty")
endif()
# GCC 12 sees an overlap in every `"text" + std::string`: GCC bug 105329.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict)
endif()

if(RETRY_PROXY_SANITIZE)
  add_compile_options(-fsanitize=${RETRY_PROXY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # This check needs a pipe, and so fails the tests that use up every descriptor.
  add_compile_options(-fno-sanitize=vptr)
  # ThreadSanitizer cannot see the fences in Asio, and GCC says so.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${RETRY_PROXY_SANITIZE})
endif()
