add_library(io_spy MODULE io_spy.cc)
