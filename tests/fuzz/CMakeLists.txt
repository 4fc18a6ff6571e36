# Each NAME_fuzz.c is a target. NAME_fuzz runs it on its seeds, or writes them out; with
# RINGSIDE_FUZZ, NAME_fuzzer is the same target under libFuzzer.
add_library(fuzz_support STATIC episodes.c examples.c pieces.c stage.c)
target_link_libraries(fuzz_support PUBLIC ringside_core)
add_library(fuzz_main OBJECT main.c)
add_library(fuzz_mutator OBJECT mutator.c)
target_link_libraries(fuzz_main PUBLIC fuzz_support)
target_link_libraries(fuzz_mutator PUBLIC fuzz_support)

if(RINGSIDE_FUZZ)
    # Tracing comparisons would slow whole nodes down, and the seeds hold every keyword already.
    target_compile_options(ringside_core PRIVATE
        -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
    # gcc defines it, and clang 14 does not.
    target_compile_definitions(ringside_core PRIVATE __SANITIZE_ADDRESS__=1)
endif()

file(GLOB sources CONFIGURE_DEPENDS *_fuzz.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE fuzz_main)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 600)
    if(RINGSIDE_FUZZ)
        add_executable(${name}er ${source})
        target_link_libraries(${name}er PRIVATE fuzz_mutator -fsanitize=fuzzer)
    endif()
endforeach()
