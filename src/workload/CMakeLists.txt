stoker_part(workload
  SOURCES bin2csv.cc click_checks.cc click_digests.cc clicks.cc column_text.cc dataset.cc
          generate_clicks.cc generate_photos.cc image_columns.cc image_settings.cc
          prepare_clicks.cc split_by.cc
  USES formats loader transforms
  TESTS clicks_test.cc formats_test.cc generate_photos_test.cc parquet_test.cc
  TEST_LIBRARIES Arrow::arrow_shared hwy::hwy Parquet::parquet_shared)
