stoker_part(image
  SOURCES codec.cc huffman.cc jpeg.cc orientation.cc pixel_writer.cc png.cc resize.cc view.cc
  USES core
  LIBRARIES hwy::hwy libjpeg-turbo::jpeg libjpeg-turbo::turbojpeg PNG::PNG ZLIB::ZLIB
  TESTS image_test.cc
  TEST_LIBRARIES hwy::hwy)
