stoker_part(workload
  SOURCES column_text.cc dataset.cc
  USES formats loader transforms)
