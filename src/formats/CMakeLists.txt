stoker_part(formats
  SOURCES column_layout.cc file_digest.cc file_shares.cc format.cc text_value.cc
          criteo/binary_file.cc criteo/columns.cc criteo/criteo_format.cc criteo/encoding.cc
          criteo/evidence.cc criteo/fields.cc criteo/flat_columns.cc criteo/line_kernels.cc
          criteo/lines.cc criteo/notes.cc
          criteo/parquet_output.cc criteo/piece_writer.cc
          criteo/preparation.cc criteo/recognition.cc criteo/row_block.cc
          criteo/shards.cc criteo/text_output.cc criteo/text_reader.cc criteo/text_survey.cc
          criteo/vocabulary.cc
          csv/csv_format.cc csv/csv_lines.cc csv/csv_writer.cc csv/heading.cc
          csv/text_options.cc
          hdf5/file.cc hdf5/hdf5_format.cc hdf5/hdf5_writer.cc hdf5/library.cc
          image/class_folders.cc image/file_source.cc image/image_format.cc image/split_names.cc
          indexed/indexed_format.cc
          npy/array_reader.cc npy/npy_format.cc
          parquet/arrow_pool.cc parquet/chunk_pages.cc parquet/chunk_reader.cc
          parquet/class_labels.cc parquet/damage.cc
          parquet/dictionary.cc parquet/fast_reader.cc parquet/footer.cc parquet/general_reader.cc
          parquet/levels.cc parquet/manifest.cc parquet/manifest_cache.cc parquet/parquet_source.cc
          parquet/parquet_writer.cc parquet/row_builder.cc parquet/snappy.cc
          parquet/stored_column.cc parquet/summarize.cc
          records/column_sink.cc records/declared_source.cc records/dlio_name.cc
          records/record_columns.cc records/record_file.cc records/record_manifest.cc
          records/record_source.cc records/summarize.cc records/text_stream.cc
          records/recode.cc records/text_column.cc
          synthetic/synthetic_format.cc
          tfrecord/example.cc tfrecord/record_stream.cc tfrecord/survey.cc
          tfrecord/tfrecord_format.cc
  USES image streams
  LIBRARIES Arrow::arrow_shared Parquet::parquet_shared HDF5::HDF5 hwy::hwy libdeflate::libdeflate_shared
            nlohmann_json::nlohmann_json PkgConfig::lzf
  TESTS parquet/hybrid_runs_test.cc parquet/snappy_test.cc
  TEST_LIBRARIES hwy::hwy Snappy::snappy)
