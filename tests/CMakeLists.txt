pkg_check_modules(TEST_LIBRARIES REQUIRED IMPORTED_TARGET cunit hiredis libseccomp)

file(GLOB SUPPORT_SOURCES CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${SUPPORT_SOURCES})
target_link_libraries(test_support PUBLIC ringside_core PkgConfig::TEST_LIBRARIES pthread)
target_compile_definitions(test_support PUBLIC
    RINGSIDE_PROGRAM="${PROJECT_BINARY_DIR}/ringside" RINGSIDE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Each NAME_test.c is one program, labelled with its folder.
foreach(kind unit process)
    file(GLOB test_sources CONFIGURE_DEPENDS ${kind}/*_test.c)
    foreach(source ${test_sources})
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} ${source})
        target_link_libraries(${name} PRIVATE test_support)
        add_test(NAME ${name} COMMAND ${name})
        set_tests_properties(${name} PROPERTIES LABELS ${kind} TIMEOUT 600)
        if(kind STREQUAL process)
            add_dependencies(${name} ringside)
        endif()
    endforeach()
endforeach()
