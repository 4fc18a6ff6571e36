cmake_minimum_required(VERSION 3.18)
project(ringside VERSION 0.1.0 LANGUAGES C)

option(RINGSIDE_TESTS "Build the tests" OFF)
option(RINGSIDE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(RINGSIDE_FUZZ "Build the libFuzzer targets; needs clang" OFF)
option(RINGSIDE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET liburing>=2.3 libcrypto>=3 jansson libxxhash hiredis
                  lua5.1 lua5.1-cjson)
find_library(CSV_LIBRARY csv REQUIRED) # it has no pkg-config file

add_compile_definitions(_GNU_SOURCE RINGSIDE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# A fused multiply-add rounds differently, and a seed must give one run in every build.
add_compile_options(-ffp-contract=off)
# Symbols are bound at the start, so a call into a library needs no stub.
add_compile_options(-fno-plt)
# Without it, a prefetch for writing asks only for a shared copy of the line.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-mprfchw)
endif()
if(RINGSIDE_WERROR)
    add_compile_options(-Werror)
endif()
if(RINGSIDE_SANITIZE)
    # A report needs only line numbers, and -g1 builds faster.
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -g1)
    add_link_options(-fsanitize=address,undefined)
endif()
set(STRICT_WARNINGS -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scripts/layers)
file(STRINGS scripts/layers layers REGEX "^[a-z]")
list(TRANSFORM layers APPEND /*.c)
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS ${layers})
list(FILTER SOURCES EXCLUDE REGEX "/cli/(main|live_main|(live|top|dashboard)/[^/]+)\\.c$")
add_library(ringside_core STATIC ${SOURCES})
target_include_directories(ringside_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(ringside_core PRIVATE ${STRICT_WARNINGS})
target_link_libraries(ringside_core PUBLIC PkgConfig::LIBRARIES ${CSV_LIBRARY} m)
# A request passes small structs through many thin layers. These inline the layers, and keep the
# structs in registers. They would only slow the build of the rest.
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    file(GLOB_RECURSE request_path node/*.c shm/*.c)
    set(inlining --param=max-inline-insns-auto=120 --param=early-inlining-insns=20
        --param=inline-unit-growth=100 --param=sra-max-scalarization-size-Ospeed=128 -fno-tree-vectorize)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
        list(APPEND inlining -mstringop-strategy=libcall) # `rep stos` is slow to start
    endif()
    set_source_files_properties(${request_path} PROPERTIES COMPILE_OPTIONS "${inlining}")
endif()

add_executable(ringside cli/main.c)
target_compile_options(ringside PRIVATE ${STRICT_WARNINGS})
target_link_libraries(ringside PRIVATE ringside_core)
# Symbols are bound once, before the nodes are forked, and not in each of them.
target_link_options(ringside PRIVATE LINKER:-z,now)
add_subdirectory(cli/live)

add_subdirectory(packaging)

if(RINGSIDE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(RINGSIDE_TESTS OR RINGSIDE_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
