#include "kernel_tuning/problem/fill.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/npy.h"
#include "base/parallel.h"
#include "base/text.h"
#include "expression/operators.h"
#include "kernel_tuning/space/tape.h"

namespace dynotune::kernel_tuning {
namespace {

/// SplitMix64, which gives element `index` without the ones before it.
std::uint64_t random_bits(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t bits = seed * 0xd1342543de82ef95 + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

void store_number(Tensor& tensor, std::int64_t index, const Json& value) {
  if (value.is_number_integer() && !is_float(tensor.type())) {
    tensor.set_integer(index, value.get<std::int64_t>());
  } else {
    tensor.set_real(index, real_of(value));
  }
}

Tensor filled_in_parts(DType type, std::int64_t count,
                       const std::function<void(Tensor&, std::int64_t, std::int64_t)>& fill) {
  constexpr std::int64_t kPart = 1 << 18;
  Tensor tensor(type, {count});
  parallel_for(ceil_div(count, kPart), [&](std::int64_t part) {
    fill(tensor, part * kPart, std::min(count, (part + 1) * kPart));
  });
  return tensor;
}

Json number_from_formula(const Expression& formula, const Json& scope) {
  Json value = formula.evaluate(scope);
  if (!is_numeric(value)) formula.reject(fmt::format("{:.40} is not a number", to_text(value)));
  return value;
}

}  // namespace

Fill::Fill(const Field& field, const ProblemFile& file, const Json& scope, Defaults defaults)
    : defaults_(defaults), where_(field.where()) {
  read_source(field, file);
  if (const Field seed = field["RandomSeed"]) defaults_.seed = seed.count();
  const Field formula = field[kind_ == Kind::generator ? "DataSource" : "FillValue"];
  if (formula || kind_ == Kind::generator) formula_ = formula.expression();
  Json names = scope;
  if (kind_ == Kind::generator) names["i"] = 0;
  formula_.require_names(names);
}

void Fill::read_source(const Field& field, const ProblemFile& file) {
  const Field type = field["FillType"];
  const std::string name = lower_case(trimmed(type.text_or("")));
  if (name == "script" || name == "binaryhdf")
    type.reject("this fill is not supported; save the data as .npy, and use BinaryRaw");
  kind_ = type.choice_or(field["DataSource"] ? Kind::raw_file : Kind::constant,
                         {"Constant", "Random", "Generator", "BinaryRaw", "Npy"});
  if (kind_ != Kind::raw_file && kind_ != Kind::numpy_file) return;
  file_ = file.locate(field["DataSource"]);
  if (map_file(file_).view.starts_with("\x93NUMPY")) kind_ = Kind::numpy_file;
}

std::optional<std::int64_t> Fill::available(DType stored) const {
  if (file_.empty()) return std::nullopt;
  return file_values(stored).count();
}

std::string Fill::key(const Json& scope) const {
  std::string key;
  for (const std::string& name : formula_.names()) key += to_text(scope.value(name, Json())) + ",";
  return key;
}

Tensor Fill::values(DType type, std::int64_t count, DType stored, const Json& scope) const {
  if (kind_ == Kind::constant) return constant_values(type, count, scope);
  if (kind_ == Kind::random) return random_values(type, count, scope);
  if (kind_ == Kind::generator) return generated_values(type, count, scope);
  const Tensor all = file_values(stored);
  if (all.count() < count) {
    fail<InputError>("{}: {} holds {} values, and {} are needed", where_, file_.string(),
                     all.count(), count);
  }
  const SharedBytes needed = all.shared_bytes().slice(0, count * size_of(all.type()));
  return Tensor(all.type(), {count}, needed).converted(type);
}

Tensor Fill::constant_values(DType type, std::int64_t count, const Json& scope) const {
  // A list gives the lanes of a vector, or all the elements.
  Json pattern = formula_.evaluate(scope);
  if (!pattern.is_array()) pattern = Json::array({pattern});
  if (pattern.empty() || !std::all_of(pattern.begin(), pattern.end(), is_numeric))
    formula_.reject("expected a number, or a list of numbers");
  Tensor tensor(type, {count});
  const std::int64_t period = std::min<std::int64_t>(pattern.size(), count);
  for (std::int64_t i = 0; i < period; ++i) store_number(tensor, i, pattern[i]);
  char* bytes = static_cast<char*>(tensor.mutable_data());
  const size_t total = tensor.bytes().size();
  for (size_t done = period * size_of(type); done < total; done *= 2)
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  return tensor;
}

Tensor Fill::random_values(DType type, std::int64_t count, const Json& scope) const {
  const double given = formula_.real(scope);
  const double bound = given == 0 ? 1 : given;
  return filled_in_parts(type, count, [&](Tensor& tensor, std::int64_t first, std::int64_t end) {
    for (std::int64_t i = first; i < end; ++i) {
      const std::uint64_t bits = random_bits(defaults_.seed, i);
      const double share = (bits >> 11) * 0x1p-53;
      if (!is_float(type)) {
        tensor.set_integer(i, truncate_to_integer(share * (bound + 1)));
      } else if (defaults_.normal) {
        const double angle = 2 * std::numbers::pi * (bits & 0xffffff) * 0x1p-24;
        tensor.set_real(i, std::sqrt(-2 * std::log(1 - share)) * std::cos(angle));
      } else {
        tensor.set_real(i, share * bound);
      }
    }
  });
}

Tensor Fill::generated_values(DType type, std::int64_t count, const Json& scope) const {
  return filled_in_parts(type, count, [&](Tensor& tensor, std::int64_t first, std::int64_t end) {
    Tape tape(formula_.syntax(), {"i"}, scope);
    Json names = scope;
    for (std::int64_t i = first; i < end; ++i) {
      tape.set(0, i);
      if (std::isnan(tape.result())) {
        names["i"] = i;
        store_number(tensor, i, number_from_formula(formula_, names));
      } else {
        tensor.set_real(i, tape.result());
      }
    }
  });
}

Tensor Fill::file_values(DType stored) const {
  if (kind_ == Kind::numpy_file) return read_npy(file_);
  const SharedBytes bytes = map_file(file_);
  const std::int64_t count = bytes.view.size() / size_of(stored);
  return {stored, {count}, bytes.slice(0, count * size_of(stored))};
}

}  // namespace dynotune::kernel_tuning
