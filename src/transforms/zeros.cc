#include "transforms/zeros.h"

#include <algorithm>

namespace stoker {
namespace {

class Zeros final : public Transform {
 public:
  explicit Zeros(std::string name) : name_(std::move(name)) {}

  Bytes describe(Schema& schema) const override {
    schema.insert(schema.begin(),
                  {.name = name_, .dtype = DType::kFloat32, .row_bytes = sizeof(float)});
    return schema.front().row_bytes;
  }

  void apply(Batch& batch, const TransformContext& context) const override {
    BufferPool& pool = context.pool;
    Column zeros{Tensor::allocate(pool, DType::kFloat32, {batch.rows})};
    std::ranges::fill(zeros.values.as<float>(), 0.0F);
    batch.columns.insert(batch.columns.begin(), std::move(zeros));
  }

 private:
  std::string name_;
};

}  // namespace

std::shared_ptr<const Transform> make_zeros(std::string name) {
  return std::make_shared<Zeros>(std::move(name));
}

}  // namespace stoker
