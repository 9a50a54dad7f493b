add_executable(repro-check main.cpp compute.cpp selftest.cpp)
repro_skip_optimising(main.cpp compute.cpp selftest.cpp)
target_sources(repro-check PRIVATE diff.cpp diff_command.cpp json_report.cpp matching.cpp progress.cpp read_ahead.cpp
                                   tensor_set.cpp text_report.cpp)
repro_skip_optimising(diff_command.cpp json_report.cpp text_report.cpp)
target_link_libraries(repro-check PRIVATE repro_dumps CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(repro-check PRIVATE REPRO_VERSION="${PROJECT_VERSION}")
target_sources(repro-check PRIVATE machine.cpp manifest.cpp process.cpp record.cpp run.cpp run_outputs.cpp run_report.cpp)
repro_skip_optimising(machine.cpp manifest.cpp process.cpp record.cpp run.cpp run_outputs.cpp)
