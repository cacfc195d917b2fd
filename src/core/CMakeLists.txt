stoker_part(core
  SOURCES account.cc batch.cc buffer_pool.cc cast.cc column_request.cc control_groups.cc dtype.cc
          fetcher.cc flight_limit.cc fork.cc hash.cc histogram.cc json.cc kernels.cc launcher.cc memory_room.cc
          memory_use.cc meters.cc noise.cc pages.cc plugin.cc process.cc
          process_tree.cc random.cc row_sink.cc text.cc threads.cc timeline.cc trace.cc units.cc
          worker_pool.cc
  LIBRARIES hwy::hwy PkgConfig::xxhash ${CMAKE_DL_LIBS}
  TESTS buffer_pool_test.cc cast_test.cc flight_limit_test.cc histogram_test.cc launcher_test.cc
        meters_test.cc noise_test.cc random_test.cc threads_test.cc timeline_test.cc units_test.cc
        worker_pool_test.cc
  TEST_LIBRARIES hwy::hwy)
target_link_libraries(stoker_core PUBLIC fmt::fmt Threads::Threads)
