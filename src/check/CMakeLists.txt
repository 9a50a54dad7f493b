set(glue audit.cpp audit_report.cpp compute.cpp diff_command.cpp gemm_inputs.cpp html_figures.cpp html_report.cpp
         json_report.cpp machine.cpp main.cpp manifest.cpp operands.cpp placed_tensor.cpp process.cpp record.cpp
         reports.cpp run.cpp run_outputs.cpp run_report.cpp scale_shapes.cpp selftest.cpp summaries.cpp text_report.cpp
         verify.cpp verify_report.cpp)
repro_skip_optimising(${glue})
add_executable(repro-check ${glue} byte_report.cpp diff.cpp folders.cpp matching.cpp names.cpp progress.cpp
                           read_ahead.cpp shards.cpp tensor_set.cpp ulp_errors.cpp)
target_link_libraries(repro-check PRIVATE repro_dumps CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(repro-check PRIVATE REPRO_VERSION="${PROJECT_VERSION}")
