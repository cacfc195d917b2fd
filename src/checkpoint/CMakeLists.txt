stoker_part(checkpoint
  SOURCES checkpoint_lock.cc load.cc manifest.cc npz_file.cc save.cc series.cc tensor_bundle.cc
          torch_file.cc
  USES comm streams
  LIBRARIES nlohmann_json::nlohmann_json
  TESTS checkpoint_test.cc)
