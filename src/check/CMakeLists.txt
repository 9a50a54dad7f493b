set(glue audit.cpp audit_report.cpp compute.cpp diff_command.cpp gemm_inputs.cpp html_figures.cpp html_report.cpp
         json_report.cpp machine.cpp main.cpp manifest.cpp placed_tensor.cpp process.cpp record.cpp run.cpp
         run_outputs.cpp scale_shapes.cpp selftest.cpp text_report.cpp)
repro_skip_optimising(${glue})
add_executable(repro-check ${glue} diff.cpp matching.cpp progress.cpp read_ahead.cpp run_report.cpp tensor_set.cpp
                           shards.cpp ulp_errors.cpp)
target_link_libraries(repro-check PRIVATE repro_dumps CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(repro-check PRIVATE REPRO_VERSION="${PROJECT_VERSION}")
