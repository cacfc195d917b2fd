#include "formats/image/class_folders.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "storage/path.h"

namespace stoker {
namespace {

using Roots = std::set<std::string, std::less<>>;

// What looks like a wildcard may be part of a name, so a pattern gives both readings.
Roots roots_of(std::span<const std::string> patterns) {
  Roots roots;
  for (const std::string& pattern : patterns) {
    const std::string path = absolute_path(pattern);
    for (std::size_t at = 0; (at = path.find_first_of("*?[", at + 1)) != std::string::npos;) {
      roots.emplace(parent_of(std::string_view(path).substr(0, at)));
    }
    roots.insert(path);
  }
  return roots;
}

// The folder of `file` that is right below the nearest root. Empty if there is none between them.
std::string_view folder_below(const Roots& roots, std::string_view file) {
  std::string_view below;
  if (roots.contains(file)) return below;
  for (std::string_view folder = parent_of(file);
       !roots.contains(folder) && folder.find('/') != std::string_view::npos;
       folder = parent_of(folder)) {
    below = folder;
  }
  return below;
}

}  // namespace

ClassFolders find_classes(std::span<const std::string> patterns,
                          std::span<const std::string_view> paths) {
  const Roots roots = roots_of(patterns);
  std::vector<std::string_view> class_of;
  std::string_view nested;
  std::string_view loose;
  for (const std::string_view path : paths) {
    const std::string_view folder = folder_below(roots, path);
    (folder.empty() ? loose : nested) = path;
    class_of.push_back(last_name(folder.empty() ? parent_of(path) : folder));
  }
  if (!nested.empty() && !loose.empty()) {
    return {.problem =
                fmt::format("{} is in no class folder, unlike {}. Move it, or give a pattern "
                            "that leaves it out, such as FOLDER/*/*.",
                            loose, nested)};
  }
  std::map<std::string_view, std::int32_t> labels;
  for (const std::string_view name : class_of) labels.try_emplace(name);
  if (nested.empty() && labels.size() < 2) {
    return {.problem = fmt::format("all images are right in {}. Put each class in a folder of its "
                                   "own, and give the folder above them.",
                                   parent_of(loose))};
  }
  ClassFolders found;
  for (auto& [name, label] : labels) {
    label = static_cast<std::int32_t>(found.names.size());
    found.names.emplace_back(name);
  }
  for (const std::string_view name : class_of) found.labels.push_back(labels[name]);
  return found;
}

}  // namespace stoker
