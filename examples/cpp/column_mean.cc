// Prints the mean of a column, for each of two shuffled epochs, and then the loader's report.
#include <stoker/loader.h>

#include <iostream>
#include <numeric>

int main(int count, char** words) try {  // NOLINT(bugprone-exception-escape)
  if (count != 3) {
    std::cerr << "Usage: column_mean FILES COLUMN\n";
    return 2;
  }
  stoker::Loader loader({.files = {words[1]},
                         .batch_size = 512,
                         .columns = {std::string("x:dtype=float64:source=") + words[2]},
                         .shuffle = true,
                         .memory_bytes = 256'000'000});
  for (int epoch = 0; epoch < 2; ++epoch) {
    loader.set_epoch(epoch);
    double sum = 0;
    std::size_t values = 0;
    while (const std::optional<stoker::Batch> batch = loader.next()) {
      const std::span<double> x = (*batch)["x"].values.as<double>();
      sum = std::accumulate(x.begin(), x.end(), sum);
      values += x.size();
    }
    std::cout << "epoch " << epoch << ": mean " << sum / static_cast<double>(values) << '\n';
  }
  std::cout << loader.report_text();
  return 0;
} catch (const stoker::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
