stoker_part(loader
  SOURCES advice.cc budget.cc cursor.cc epoch_jobs.cc held_out.cc job.cc kept_split.cc loader.cc
          pipeline.cc plan.cc scout.cc shared_rows.cc split.cc stage.cc state.cc window_buffers.cc
  USES core
  LIBRARIES nlohmann_json::nlohmann_json
  TESTS loader_test.cc)
