stoker_part(streams
  SOURCES byte_stream.cc compression.cc crc.cc npy_header.cc other_kinds.cc wire.cc zip_reader.cc
          zip_writer.cc
  USES storage
  LIBRARIES BZip2::BZip2 Crc32c::crc32c libdeflate::libdeflate_shared LibLZMA::LibLZMA ZLIB::ZLIB
  TESTS streams_test.cc)
