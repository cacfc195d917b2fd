add_library(stoker_authorities SHARED EXCLUDE_FROM_ALL wheel/authorities.cc)
target_link_libraries(stoker_authorities PRIVATE CURL::libcurl ${CMAKE_DL_LIBS})
