# The page's scripts are joined in this order.
set(scripts elements.js formats.js bars.js plots.js summary.js diagnosis.js time.js ranks.js
            memory.js checkpoints.js model.js sweep.js net.js main.js)
list(TRANSFORM scripts PREPEND page/)
set(assets ${CMAKE_CURRENT_BINARY_DIR}/page_assets.cc)
add_custom_command(OUTPUT ${assets}
  COMMAND ${CMAKE_COMMAND} -D OUTPUT=${assets} -D "SCRIPTS=${scripts}" -D STYLES=page/page.css
          -P page/embed.cmake
  DEPENDS ${scripts} page/page.css page/embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

stoker_part(report
  SOURCES caveats.cc console.cc csv.cc memory_text.cc progress.cc publish.cc report.cc
          report_folder.cc report_json.cc report_text.cc trace_file.cc verdict.cc
          page.cc saved_report.cc watch.cc ${assets}
  USES storage
  LIBRARIES nlohmann_json::nlohmann_json
  TESTS csv_test.cc report_test.cc watch_test.cc)
