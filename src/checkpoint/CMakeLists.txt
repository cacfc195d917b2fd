stoker_part(checkpoint
  SOURCES load.cc manifest.cc save.cc tensor_bundle.cc torch_file.cc
  USES comm streams
  LIBRARIES nlohmann_json::nlohmann_json
  TESTS checkpoint_test.cc)
