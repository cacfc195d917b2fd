stoker_part(transforms
  SOURCES decode_images.cc fold.cc logarithm.cc pad.cc select.cc
  USES core image
  LIBRARIES hwy::hwy)
