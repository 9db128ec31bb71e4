#include "cpu/steps/sort.h"

#include "base/error.h"
#include "cpu/steps/row_sorter.h"
#include "ir/sort.h"

namespace dynotune::cpu {
namespace {

/// Where a step finds the rows of one of its arguments.
struct RowPlaces {
  std::int64_t offset = 0;
  std::int64_t row_stride = 0;
  std::int64_t stride = 0;

  bool fit(std::int64_t rows, std::int64_t length, const ir::Buffer& buffer) const {
    const double last = offset + (rows - 1.0) * row_stride + (length - 1.0) * stride;
    return std::min({offset, row_stride, stride, rows - 1, length - 1}) >= 0 && last < buffer.count;
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowPlaces, offset, row_stride, stride)

template <class Key>
class SortCall final : public Call {
 public:
  SortCall(const Plan& plan, const Step& step, const Team& team)
      : rows_(step.parameters.at("rows")),
        from_(step.parameters.at("from").get<RowPlaces>()),
        to_(step.parameters.at("to").get<RowPlaces>()),
        team_(team) {
    const std::int64_t size = step.parameters.at("size");
    const std::int64_t count = step.parameters.at("count");
    const ir::Buffer& result = plan.buffers.at(step.arguments.at(0).buffer);
    if (count > size || size > INT32_MAX || result.type != DType::i32 ||
        !to_.fit(rows_, count, result) ||
        !from_.fit(rows_, size, plan.buffers.at(step.arguments.at(1).buffer)))
      fail<InputError>("a plan's sort does not fit its buffers");
    constexpr double kOperationsPerKey = 32;
    operations_ = kOperationsPerKey * rows_ * size;
    sorters_.assign(std::min<std::int64_t>(team.threads_for(operations_), rows_),
                    {size, count, step.parameters.at("is_descending").get<bool>()});
  }

  void run(void* const* arguments) override {
    const std::int64_t parts = std::ssize(sorters_);
    team_.share(parts, operations_, [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t row = rows_ * first / parts; row < rows_ * last / parts; ++row) {
        const Key* keys = static_cast<Key*>(arguments[1]) + from_.offset + row * from_.row_stride;
        auto* place = static_cast<std::int32_t*>(arguments[0]) + to_.offset + row * to_.row_stride;
        for (const auto& entry : sorters_[first].sort(keys, from_.stride)) {
          *place = entry.position;
          place += to_.stride;
        }
      }
    });
  }

 private:
  std::int64_t rows_;
  RowPlaces from_;
  RowPlaces to_;
  Team team_;
  double operations_ = 0;
  /// One for each thread.
  std::vector<RowSorter<Key>> sorters_;
};

}  // namespace

bool emit_if_sort(const ir::Kernel& kernel, Emitter& emitter) {
  const auto sort = ir::Sort::of(kernel);
  if (!sort) return false;
  const Shape shape{sort->rows, sort->size};
  std::optional<View> keys = as_view(sort->key, shape, sort->key->type, emitter.buffers());
  if (!keys) keys = emitter.materialize(sort->key->type, shape, sort->key);
  const auto places = [](const auto& view) {
    return RowPlaces{view.offset, view.strides[0], view.strides[1]};
  };
  Step step{.kind = std::string(kKernelStep), .arguments = {{kernel.buffer, true}, {keys->buffer}}};
  step.parameters = {{"by", "sort"},
                     {"rows", sort->rows},
                     {"size", sort->size},
                     {"count", sort->count},
                     {"from", places(*keys)},
                     {"is_descending", sort->is_descending},
                     {"to", places(sort->places)}};
  emitter.add(std::move(step));
  return true;
}

std::unique_ptr<Call> make_sort_call(const Plan& plan, const Step& step, const Team& team) {
  const DType type = plan.buffers.at(step.arguments.at(1).buffer).type;
  if (type == DType::f32) return std::make_unique<SortCall<float>>(plan, step, team);
  if (type == DType::f64) return std::make_unique<SortCall<double>>(plan, step, team);
  if (type == DType::i64) return std::make_unique<SortCall<std::int64_t>>(plan, step, team);
  if (type == DType::u64) return std::make_unique<SortCall<std::uint64_t>>(plan, step, team);
  fail<InputError>("the CPU cannot sort this plan's keys of type {}", name_of(type));
}

}  // namespace dynotune::cpu
