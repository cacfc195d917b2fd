#include <algorithm>
#include <chrono>
#include <list>

#include <fmt/format.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/containers.h"
#include "checkpoint/manifest.h"
#include "checkpoint/series.h"
#include "storage/folders.h"
#include "storage/leftover.h"
#include "storage/path.h"
#include "streams/crc.h"

namespace stoker {
namespace {

using Clock = std::chrono::steady_clock;
namespace fs = std::filesystem;

// TensorFlow numbers the first save under a prefix 1.
constexpr const char* kBundleSuffix = ".pb-1";
constexpr std::string_view kIndexSuffix = ".index";

// Counts and checksums what goes into a file.
class CountedFile final : public Output {
 public:
  CountedFile(const FileSystem& storage, const fs::path& path, bool will_sync)
      : staged(storage.create(path, {.writing = will_sync ? StagedFile::Writing::kFlushedEarly
                                                          : StagedFile::Writing::kCached})),
        saved{.name = path.filename()} {}

  std::span<std::byte> room() override { return room_ = staged->room(); }
  void commit(Bytes size) override {
    saved.crc32c = crc32c(room_.first(size), saved.crc32c);
    saved.bytes += size;
    staged->commit(size);
  }

  std::unique_ptr<StagedFile> staged;
  SavedFile saved;

 private:
  std::span<std::byte> room_;
};

struct RankTimes {
  Seconds write{};
  Seconds sync{};
};

Bytes payload_of(const ShardFile& file) {
  Bytes bytes = 0;
  for (const Shard& shard : file.shards) bytes += shard.bytes();
  return bytes;
}

// One rank's part of one checkpoint.
class Save {
 public:
  Save(const FileSystem& storage, fs::path folder, const SaveOptions& options)
      : storage_(storage), folder_(std::move(folder)), options_(options) {}

  void prepare(std::span<const ShardFile> files) {
    storage_.prepare_folder(folder_);
    Bytes needed = 0;
    for (const ShardFile& file : files) needed += payload_of(file);
    if (const Bytes free = free_space(folder_); needed > free) {
      throw StorageError(
          fmt::format("{}: no space left for this rank's {}: only {} is free. Free some space, or "
                      "choose another folder.",
                      folder_.native(), format_bytes(needed), format_bytes(free)));
    }
  }

  RankTimes write(std::span<const ShardFile> files) {
    const Clock::time_point start = Clock::now();
    for (const ShardFile& file : files) write(file);
    const Clock::time_point written = Clock::now();
    for (CountedFile& file : files_) {
      if (options_.sync) file.staged->sync();
    }
    const RankTimes times{.write = written - start,
                          .sync = options_.sync ? Clock::now() - written : Seconds{}};
    for (const CountedFile& file : files_) {
      if (const Bytes stored = file.staged->stored_bytes(); stored != file.saved.bytes) {
        throw StorageError(
            fmt::format("{}: {} bytes were written, but the file has {}. Check the file system.",
                        file.staged->path(), format_count(file.saved.bytes), format_count(stored)));
      }
    }
    return times;
  }

  [[nodiscard]] std::vector<SavedFile> saved(int rank) const {
    std::vector<SavedFile> all;
    for (const CountedFile& file : files_) all.emplace_back(file.saved).rank = rank;
    return all;
  }

  void publish_files() {
    for (CountedFile& file : files_) file.staged->publish();
    if (options_.sync && !files_.empty()) sync_folder(folder_);
    empty_folder_.keep();
  }

  void publish_manifest(std::span<const SavedFile> files) const {
    const auto index = std::ranges::find_if(
        files, [](const SavedFile& file) { return file.name.ends_with(kIndexSuffix); });
    if (index != files.end()) {
      const std::string prefix = index->name.substr(0, index->name.size() - kIndexSuffix.size());
      publish_file(
          storage_, folder_ / "checkpoint",
          fmt::format("model_checkpoint_path: \"{0}\"\nall_model_checkpoint_paths: \"{0}\"\n",
                      prefix),
          options_.sync);
    }
    publish_file(storage_, folder_ / kManifestName, encode_manifest(files), options_.sync);
    if (options_.sync) sync_folder(fs::path(absolute_path(folder_.native())).parent_path());
  }

 private:
  template <typename Write>
  void add_file(const std::string& name, Bytes payload, const Write& write) {
    CountedFile& file = files_.emplace_back(storage_, folder_ / name, options_.sync);
    file.saved.payload_bytes = payload;
    write(file);
    file.staged->finish();
  }

  void write(const ShardFile& file) {
    using enum SaveOptions::Container;
    const Bytes payload = payload_of(file);
    if (!file.json.empty()) {
      add_file(file.stem + ".json", 0, [&](Output& out) { out.write(file.json); });
    } else if (options_.container == kTorch) {
      add_file(file.stem + ".pt", payload,
               [&](Output& out) { write_torch_file(file.shards, out); });
    } else if (options_.container == kNpz) {
      add_file(file.stem + ".npz", payload, [&](Output& out) { write_npz_file(file.shards, out); });
    } else {
      const std::string prefix = file.stem + kBundleSuffix;
      std::string table;
      add_file(prefix + ".data-00000-of-00001", payload,
               [&](Output& out) { table = write_tensor_bundle(file.shards, out); });
      add_file(prefix + std::string(kIndexSuffix), 0, [&](Output& out) { out.write(table); });
    }
  }

  const FileSystem& storage_;
  fs::path folder_;
  SaveOptions options_;
  // As the last rank finds a new one, once the files are gone.
  Leftover empty_folder_{[this] { remove_folder_if_empty(folder_); }};
  std::list<CountedFile> files_;
};

}  // namespace

CheckpointFigures save_checkpoint(const FileSystem& storage, const fs::path& folder,
                                  std::span<const ShardFile> files, const SaveOptions& options,
                                  Communicator& job, const Hosts& hosts) {
  Save save(storage, folder, options);
  together(job, [&] { save.prepare(files); });
  const Clock::time_point start = Clock::now();
  RankTimes mine;
  together(job, [&] { mine = save.write(files); });

  std::vector<SavedFile> all;
  for (const std::string& text : job.all_gather(encode_manifest(save.saved(job.rank())))) {
    std::ranges::move(decode_manifest(text, folder.native()), std::back_inserter(all));
  }
  // Each host publishes, since the folder may be on its own disk. Freeing the space of an earlier
  // checkpoint is no part of saving this one, so it is not timed.
  const Clock::time_point written = Clock::now();
  std::optional<Uninterrupted> replacing(std::in_place);
  together(job, [&] {
    if (hosts.is_leader()) retire_checkpoint(storage, folder);
  });
  const Clock::time_point retired = Clock::now();
  together(job, [&] { save.publish_files(); });
  together(job, [&] {
    if (hosts.is_leader()) save.publish_manifest(all);
  });
  replacing.reset();
  const Seconds duration = (written - start) + (Clock::now() - retired);

  const RankTimes slowest = std::ranges::max(gather_values(job, mine), {},
                                             [](RankTimes rank) { return rank.write + rank.sync; });
  CheckpointFigures figures{.path = shown_path(folder),
                            .files = std::ssize(all),
                            .is_synced = options.sync || is_in_bucket(folder.native()),
                            .is_remote = is_in_bucket(folder.native()),
                            .transfer = slowest.write,
                            .sync = slowest.sync,
                            .duration = std::ranges::max(gather_values(job, duration))};
  for (const SavedFile& file : all) {
    figures.bytes += file.bytes;
    figures.payload_bytes += file.payload_bytes;
  }
  return figures;
}

}  // namespace stoker
