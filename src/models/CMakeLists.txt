stoker_part(models
  SOURCES load_plugin.cc
  USES core)

# Loaded only for a real model, so that nothing else depends on LibTorch.
if(STOKER_WITH_TORCH)
  set(CMAKE_MESSAGE_LOG_LEVEL ERROR)  # it warns of a missing profiler
  find_package(Torch REQUIRED)
  add_library(stoker_torch MODULE torch/dlrm_network.cc torch/sage_network.cc)
  target_link_libraries(stoker_torch PRIVATE stoker_models ${TORCH_LIBRARIES})
  install(TARGETS stoker_torch DESTINATION lib COMPONENT commands)
endif()
