# The built-in workloads are compiled in, so that the program needs no files beside it.
file(GLOB workloads CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/workloads/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${workloads})
foreach(file IN LISTS workloads)
  cmake_path(GET file STEM name)
  file(READ ${file} yaml)
  string(APPEND entries "      {\"${name}\", R\"yaml(${yaml})yaml\"},\n")
endforeach()
configure_file(builtin.cc.in builtin.cc @ONLY)

stoker_part(dlio
  SOURCES benchmark.cc checkpointer.cc compose.cc data_layout.cc data_listing.cc diagnose_training.cc
          generate.cc generated_mark.cc history.cc host.cc interpolate.cc keys.cc loaders.cc log.cc
          model_state.cc
          override_value.cc rank_files.cc read_data.cc read_model.cc read_reader.cc read_storage.cc
          read_workload.cc recorder.cc settings.cc sizing.cc slowed_source.cc summary.cc trainer.cc
          workload_file.cc yaml.cc ${CMAKE_CURRENT_BINARY_DIR}/builtin.cc
  USES diagnosis workload
  LIBRARIES nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
set_property(SOURCE benchmark.cc summary.cc PROPERTY COMPILE_DEFINITIONS
             STOKER_VERSION="${PROJECT_VERSION}")
