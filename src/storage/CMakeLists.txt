stoker_part(storage
  SOURCES cache_folder.cc file_system.cc find_files.cc held.cc local.cc posix.cc publish.cc
          staged_file.cc
  USES core
  TESTS find_files_test.cc local_test.cc staged_file_test.cc)
