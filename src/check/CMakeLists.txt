add_executable(
  repro-check main.cpp
  diff/diff.cpp diff/diff_command.cpp diff/differing_line.cpp diff/folders.cpp diff/matching.cpp diff/names.cpp
  diff/progress.cpp diff/read_ahead.cpp diff/shards.cpp diff/stored_tensor.cpp diff/tables.cpp diff/tensor_set.cpp
  record/machine.cpp record/manifest.cpp record/record.cpp record/verify.cpp record/verify_report.cpp
  replay/attention_inputs.cpp replay/audit.cpp replay/audit_report.cpp replay/compute.cpp replay/gemm_inputs.cpp
  replay/operands.cpp replay/selftest.cpp replay/tensor_cores.cpp replay/ulp_errors.cpp replay/weight_inputs.cpp
  report/html_figures.cpp report/html_report.cpp report/json_report.cpp report/reports.cpp report/summaries.cpp
  report/text_report.cpp
  run/process.cpp run/run.cpp run/run_outputs.cpp run/run_report.cpp)
target_link_libraries(repro-check PRIVATE repro_cases repro_dumps CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(repro-check PRIVATE REPRO_VERSION="${PROJECT_VERSION}")
