stoker_part(formats
  SOURCES parquet/arrow_pool.cc parquet/chunk_pages.cc parquet/chunk_reader.cc
          parquet/column_layout.cc parquet/damage.cc parquet/dictionary.cc parquet/fast_reader.cc parquet/footer.cc
          parquet/general_reader.cc parquet/levels.cc parquet/manifest.cc
          parquet/manifest_cache.cc parquet/parquet_source.cc parquet/row_builder.cc
          parquet/snappy.cc parquet/stored_column.cc parquet/summarize.cc
  USES storage
  LIBRARIES Arrow::arrow_shared Parquet::parquet_shared hwy::hwy
  TESTS parquet/hybrid_runs_test.cc parquet/snappy_test.cc
  TEST_LIBRARIES hwy::hwy Snappy::snappy)
