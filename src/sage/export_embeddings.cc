#include "sage/export_embeddings.h"

#include "storage/folders.h"
#include "storage/leftover.h"
#include "storage/path.h"
#include "streams/npy_header.h"

namespace stoker::sage {

void export_embeddings(const Graph& graph, int layer, const FileSystem& storage,
                       const std::string& folder) {
  const std::int64_t nodes = graph.manifest().nodes;
  const auto pool = std::make_shared<BufferPool>(4 * kMiB);
  Scratch scratch(*pool);
  const auto write = [&](const char* name, Table table, DType dtype, const Shape& shape) {
    std::unique_ptr<StagedFile> file = storage.create(join_path(folder, name), {});
    file->write(npy::encode_header(dtype, shape));
    const Bytes row_bytes = graph.row_bytes(table);
    std::vector<std::int64_t> some;
    for (std::int64_t first = 0; first < nodes; first += std::ssize(some)) {
      some.resize(std::min(divide_up(kMiB / 2, row_bytes), nodes - first));
      for (std::int64_t i = 0; i < std::ssize(some); ++i) some[i] = graph.node_at(first + i);
      const LocatedRows located = graph.locate(table, some, scratch);
      for (const std::byte* row : located.rows) file->write(ByteView(row, row_bytes));
    }
    file->finish();
    file->sync();
    return file;
  };
  const Table table = Table::of_layer(layer);
  const auto ids = write("node_ids.npy", Table::kUserIds, DType::kInt64, {nodes});
  const auto embeddings =
      write("embeddings.npy", table, DType::kFloat32, {nodes, graph.row_bytes(table) / 4});
  const Uninterrupted replacing;
  ids->publish();
  embeddings->publish();
  sync_folder(folder);
}

}  // namespace stoker::sage
