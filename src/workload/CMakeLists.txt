stoker_part(workload
  SOURCES column_text.cc dataset.cc
  USES formats loader transforms
  TESTS formats_test.cc parquet_test.cc
  TEST_LIBRARIES Arrow::arrow_shared Parquet::parquet_shared)
