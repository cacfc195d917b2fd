stoker_part(comm
  SOURCES collective.cc communicator.cc join_job.cc thread_job.cc
  USES core
  TESTS communicator_test.cc)

# Loaded only under a launcher, so that nothing else depends on MPI.
if(STOKER_WITH_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  add_library(stoker_mpi MODULE mpi_channel.cc mpi_plugin.cc)
  target_compile_definitions(stoker_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(stoker_mpi PRIVATE stoker_comm MPI::MPI_C)
  install(TARGETS stoker_mpi DESTINATION lib COMPONENT commands)
endif()
