stoker_part(workload
  SOURCES column_text.cc dataset.cc
  USES formats loader transforms
  TESTS parquet_test.cc
  TEST_LIBRARIES Arrow::arrow_shared Parquet::parquet_shared)
