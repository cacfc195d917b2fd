#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

// The commands, with their arguments as typed. Each returns its exit status, or throws.
namespace stoker::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;

struct Failure {
  int exit_status = kFailed;
  std::string message;
};

// The exception being handled.
Failure current_failure();
void print_error(std::string_view message);

struct RunArguments {
  std::vector<std::string> data;
  std::vector<std::string> columns;
  std::int64_t batch_size = 0;
  std::string step_time;
  std::int64_t epochs = 1;
  std::optional<std::int64_t> steps;
  bool shuffle = false;
  std::int64_t seed = 0;
  std::optional<std::string> shuffle_window;
  bool drop_last = false;
  std::optional<int> threads;
  std::optional<std::string> memory;
  std::string out = "stoker-out";
};
int run(const RunArguments& arguments);

struct InspectArguments {
  std::vector<std::string> data;
  bool json = false;
};
int inspect(const InspectArguments& arguments);

}  // namespace stoker::cli
