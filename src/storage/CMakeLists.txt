stoker_part(storage
  SOURCES cache_folder.cc file_system.cc find_files.cc local.cc posix.cc publish.cc
  USES core
  TESTS find_files_test.cc local_test.cc)
