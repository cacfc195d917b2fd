stoker_part(sweep
  SOURCES built_in_profile.cc cell.cc child.cc cnn.cc data_digest.cc emulated_cell.cc failure.cc
          json.cc launcher.cc profile.cc record.cc results.cc search.cc sweep.cc table.cc workload.cc
  USES dlio
  LIBRARIES nlohmann_json::nlohmann_json
  TESTS sweep_test.cc)
