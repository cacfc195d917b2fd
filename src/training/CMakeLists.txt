stoker_part(training
  SOURCES binary_metrics.cc checkpoints.cc history.cc loss_curve.cc loss_table.cc
  USES checkpoint diagnosis models report run
  TESTS binary_metrics_test.cc loss_curve_test.cc)
target_link_libraries(stoker_training PUBLIC nlohmann_json::nlohmann_json)
