#include "onnx/tensor_reader.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/nearest_name.h"
#include "base/snapshot.h"

namespace dynotune::onnx {
namespace {

using proto::TensorProto;

// Engine files hold this key, with the weight's number, in place of the elements.
constexpr std::string_view kWeightKey = "dynotune.weight";
constexpr std::int64_t kLargestInlineTensor = 64;

std::optional<DType> supported_type(std::int64_t code) {
  // clang-format off
  switch (code) {
    case TensorProto::BOOL: return DType::boolean;
    case TensorProto::UINT8: return DType::u8;
    case TensorProto::INT8: return DType::i8;
    case TensorProto::UINT16: return DType::u16;
    case TensorProto::INT16: return DType::i16;
    case TensorProto::UINT32: return DType::u32;
    case TensorProto::INT32: return DType::i32;
    case TensorProto::UINT64: return DType::u64;
    case TensorProto::INT64: return DType::i64;
    case TensorProto::FLOAT8E4M3FN: return DType::f8e4m3;
    case TensorProto::FLOAT16: return DType::f16;
    case TensorProto::BFLOAT16: return DType::bf16;
    case TensorProto::FLOAT: return DType::f32;
    case TensorProto::DOUBLE: return DType::f64;
    default: return std::nullopt;
  }
  // clang-format on
}

const std::string* external_entry(const TensorProto& message, std::string_view key) {
  for (const auto& entry : message.external_data()) {
    if (entry.key() == key) return &entry.value();
  }
  return nullptr;
}

std::optional<size_t> external_number(const TensorProto& message, std::string_view key) {
  const std::string* text = external_entry(message, key);
  if (text == nullptr) return std::nullopt;
  size_t number = 0;
  const char* const last = text->data() + text->size();
  if (const auto read = std::from_chars(text->data(), last, number);
      read.ec != std::errc() || read.ptr != last) {
    fail<InputError>("its external data has the {} '{}'", key, *text);
  }
  return number;
}

/// The low `size` bytes of each number, which is how the typed fields hold narrower types.
template <class Numbers>
SharedBytes packed(const Numbers& numbers, size_t size) {
  std::string bytes;
  bytes.reserve(numbers.size() * size);
  for (const auto& number : numbers) bytes.append(reinterpret_cast<const char*>(&number), size);
  return SharedBytes::from(std::move(bytes));
}

SharedBytes typed_field(const TensorProto& message, DType type) {
  if (type == DType::f32) return packed(message.float_data(), 4);
  if (type == DType::f64) return packed(message.double_data(), 8);
  if (type == DType::i64) return packed(message.int64_data(), 8);
  if (type == DType::u32 || type == DType::u64) return packed(message.uint64_data(), size_of(type));
  return packed(message.int32_data(), size_of(type));
}

/// Floats may be rounded; codes and indices must have the very type.
Tensor in_place_of(const Tensor& old, const Tensor& given) {
  const bool converts = is_float(old.type()) && is_float(given.type()) && size_of(old.type()) > 1;
  if (given.shape() != old.shape() || (given.type() != old.type() && !converts)) {
    fail<InputError>("it is {} {}, and {} {} was given", name_of(old.type()), old.shape(),
                     name_of(given.type()), given.shape());
  }
  return given.converted(old.type());
}

bool lies_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

std::string unsupported_type(std::int64_t code) {
  if (supported_type(code)) return {};
  const auto known = static_cast<int>(code);
  if (known != code || !TensorProto::DataType_IsValid(known)) return fmt::format("type {}", code);
  std::string name = TensorProto::DataType_Name(known);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return "type " + name;
}

DType element_type(std::int64_t code) {
  if (const auto type = supported_type(code)) return *type;
  fail<InputError>("{} is not supported", unsupported_type(code));
}

int type_code(DType type) {
  int code = 1;
  while (!unsupported_type(code).empty() || element_type(code) != type) ++code;
  return code;
}

bool is_four_bit_type(std::int64_t code) {
  return code == TensorProto::INT4 || code == TensorProto::UINT4;
}

Literal TensorReader::take_initializer(TensorProto& message) {
  if (source_.replacements.empty()) return take(message);
  initializers_.insert(message.name());
  const auto found = source_.replacements.find(message.name());
  return take(message, found == source_.replacements.end() ? nullptr : &found->second);
}

void TensorReader::require_all_replaced() const {
  for (const auto& [name, tensor] : source_.replacements) {
    if (initializers_.contains(name)) continue;
    fail<InputError>("the model has no weight '{}'; the nearest is '{}'", name,
                     nearest_name(name, initializers_));
  }
}

Literal TensorReader::take(TensorProto& message, const Tensor* replacement) {
  Literal literal;
  if (is_four_bit_type(message.data_type())) {
    literal.nibbles = {{message.dims().begin(), message.dims().end()},
                       message.data_type() == TensorProto::INT4};
  } else {
    literal.unsupported = unsupported_type(message.data_type());
  }
  TensorProto kept;
  kept.set_name(message.name());
  kept.set_data_type(message.data_type());
  *kept.mutable_dims() = message.dims();
  if (literal.unsupported.empty()) {
    try {
      literal.tensor = elements_of(message);
      if (replacement != nullptr) literal.tensor = in_place_of(literal.tensor, *replacement);
    } catch (const InputError& error) {
      fail<InputError>("tensor '{}': {}", message.name(), error.what());
    }
    if (source_.weights ? external_entry(message, kWeightKey) != nullptr
                        : literal.tensor.count() > kLargestInlineTensor) {
      literal.weight = static_cast<int>(weights_.size());
      auto& entry = *kept.add_external_data();
      entry.set_key(std::string(kWeightKey));
      entry.set_value(std::to_string(weights_.size()));
      kept.set_data_location(TensorProto::EXTERNAL);
      weights_.push_back(literal.tensor);
    } else {
      kept.set_raw_data(std::string(literal.tensor.bytes()));
    }
  }
  message.Swap(&kept);
  return literal;
}

TensorProto TensorReader::dense(proto::SparseTensorProto& message) {
  TensorProto result;
  result.set_name(message.values().name());
  result.set_data_type(message.values().data_type());
  *result.mutable_dims() = message.dims();
  try {
    if (supported_type(result.data_type())) result.set_raw_data(dense_bytes(message));
  } catch (const InputError& error) {
    fail<InputError>("sparse tensor '{}': {}", result.name(), error.what());
  }
  return result;
}

/// Its indices are a position for each value, or a row of coordinates.
std::string TensorReader::dense_bytes(proto::SparseTensorProto& message) {
  const Shape shape(message.dims().begin(), message.dims().end());
  const Tensor values = elements_of(*message.mutable_values());
  const size_t size = size_of(values.type());
  if (element_count(shape) * size > INT_MAX) fail<InputError>("it would take more than 2 GB");
  std::string bytes(element_count(shape) * size, '\0');
  if (values.count() == 0) return bytes;

  const Tensor indices = elements_of(*message.mutable_indices());
  const bool is_flat = indices.shape() == Shape{values.count()};
  if (!is_integer(indices.type()) ||
      (!is_flat && indices.shape() != Shape{values.count(), std::ssize(shape)})) {
    fail<InputError>("indices of {} {} do not fit its {} values", name_of(indices.type()),
                     to_string(indices.shape()), values.count());
  }
  const Shape limits = is_flat ? Shape{element_count(shape)} : shape;
  for (std::int64_t k = 0, next = 0; k < values.count(); ++k) {
    size_t position = 0;
    for (const std::int64_t limit : limits) {
      const std::int64_t index = indices.integer(next++);
      if (index < 0 || index >= limit)
        fail<InputError>("index {} is outside its shape {}", index, to_string(shape));
      position = position * limit + index;
    }
    values.bytes().copy(&bytes[position * size], size, k * size);
  }
  return bytes;
}

std::vector<fs::path> TensorReader::external_files() const {
  std::vector<fs::path> locations;
  for (const auto& [location, bytes] : files_) locations.push_back(location.lexically_normal());
  return locations;
}

Tensor TensorReader::elements_of(TensorProto& message) {
  const bool is_packed = is_four_bit_type(message.data_type());
  const DType type = is_packed ? DType::u8 : element_type(message.data_type());
  Shape shape(message.dims().begin(), message.dims().end());
  if (is_packed) shape = {ceil_div(element_count(shape), 2)};
  if (message.data_location() == TensorProto::EXTERNAL) {
    return {type, shape, external_bytes(message, element_count(shape) * size_of(type))};
  }
  if (!message.has_raw_data()) return {type, shape, typed_field(message, type)};
  return {type, shape, SharedBytes::from(std::move(*message.mutable_raw_data()))};
}

SharedBytes TensorReader::external_bytes(const TensorProto& message, size_t size) {
  if (source_.weights) {
    const size_t number = weights_.size();
    if (external_number(message, kWeightKey) != number || number >= source_.weights->size()) {
      fail<InputError>("its elements are missing");
    }
    return (*source_.weights)[number];
  }
  const std::string* location = external_entry(message, "location");
  if (location == nullptr) fail<InputError>("its external data has no location");
  const SharedBytes& file = external_file(*location);
  const size_t offset = external_number(message, "offset").value_or(0);
  if (offset > file.view.size() || size > file.view.size() - offset) {
    const auto kind = foreign_file_kind(file.view);
    if (kind) fail<InputError>("external data '{}' is {}", *location, *kind);
    fail<InputError>("external data '{}' is cut short: it has {} bytes, not {} from offset {}",
                     *location, file.view.size(), size, offset);
  }
  if (const size_t length = external_number(message, "length").value_or(0);
      length != 0 && length != size) {
    fail<InputError>("it takes {} bytes, but its external data has length {}", size, length);
  }
  return file.slice(offset, size);
}

const SharedBytes& TensorReader::external_file(const fs::path& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (source_.folders.empty()) {
    fail<InputError>("it is kept in '{}', but the model has no folder", location.string());
  }
  const auto refuse_outside = [&] {
    fail<InputError>("external data '{}' is outside the model's folder", location.string());
  };
  const fs::path named = (source_.folders[0] / location).lexically_normal();
  if (location.is_absolute() || !lies_inside(named, source_.folders[0])) refuse_outside();
  std::error_code error;
  const fs::path real = fs::canonical(named, error);
  if (error) fail<InputError>("cannot read '{}': {}", named.string(), error.message());
  if (std::ranges::none_of(source_.folders,
                           [&](const fs::path& folder) { return lies_inside(real, folder); })) {
    refuse_outside();
  }
  if (!fs::is_regular_file(real)) fail<InputError>("'{}' is not a file", named.string());
  return files_[location] = snapshot_file(real);
}

NamedTensor parse_tensor_proto(std::string_view bytes) {
  TensorProto message;
  if (bytes.size() > INT_MAX ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      message.data_type() == TensorProto::UNDEFINED) {
    fail<InputError>("it is not an ONNX tensor");
  }
  element_type(message.data_type());
  const DocumentSource alone;
  const Tensor tensor = TensorReader(alone).take(message).tensor;
  return {message.name(), tensor};
}

}  // namespace dynotune::onnx
