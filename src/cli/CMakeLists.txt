find_package(CLI11 REQUIRED)

stoker_part(cli
  SOURCES failure.cc inspect.cc progress.cc run.cc
  USES report run workload
  LIBRARIES nlohmann_json::nlohmann_json)

add_executable(stoker main.cc)
target_compile_definitions(stoker PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker PRIVATE stoker_cli CLI11::CLI11)
add_dependencies(stoker stoker_mpi)
