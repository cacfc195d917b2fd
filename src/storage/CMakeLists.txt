stoker_part(storage
  SOURCES cache_folder.cc destination.cc file_system.cc find_files.cc folders.cc held.cc leftover.cc
          local.cc local_staged_file.cc path.cc posix.cc replacing.cc secrets.cc storage.cc
          streamed_file.cc table_folders.cc
          file_set.cc lease.cc link_switch.cc set_journal.cc writer_lock.cc
          buckets/bucket.cc buckets/bucket_file_system.cc buckets/disk_cache.cc
          buckets/fetched_file.cc buckets/gcs.cc buckets/options.cc buckets/s3.cc
          buckets/stored_object.cc buckets/uploaded_file.cc
  USES core
  LIBRARIES Arrow::arrow_shared aws-cpp-sdk-core aws-cpp-sdk-s3 AWS::aws-crt-cpp CURL::libcurl
            nlohmann_json::nlohmann_json
  TESTS find_files_test.cc local_test.cc secrets_test.cc staged_file_test.cc
        file_set_test.cc buckets/buckets_test.cc)
