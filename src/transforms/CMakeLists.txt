stoker_part(transforms
  SOURCES pad.cc
  USES core)
