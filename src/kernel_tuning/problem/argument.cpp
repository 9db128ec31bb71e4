#include "kernel_tuning/problem/argument.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "expression/operators.h"

namespace dynotune::kernel_tuning {
namespace {

constexpr std::string_view kTypeAdvice =
    "use bool, int8 to uint64, half, bfloat16, float, double, custom, or a parameter's name";

/// In Kernel Tuner, a name in a size stands for all the parameter's values: `max(width)`.
/// Where that gives no number, it stands for the configuration's.
Expression read_size_expression(const Field& field, const ConfigurationSpace& space) {
  const Expression size = field.expression();
  size.require_names(space.scope());
  try {
    return Expression::constant(size.count(space.scope_of_lists()), field.where());
  } catch (const InputError&) {
    // Reports a mistake now, unless only some configurations have it.
    try {
      size.count(space.scope());
    } catch (const UndefinedValue&) {
      return size;
    }
    return size;
  }
}

size_t find_target(const Field& field, const std::vector<Argument>& arguments) {
  const auto target = std::ranges::find(arguments, field.text(), &Argument::name);
  if (target == arguments.end() || target->memory != Argument::Memory::vector)
    field.reject(fmt::format("no vector argument is named '{}'", field.text()));
  return target - arguments.begin();
}

}  // namespace

Argument::Argument(const Field& field, size_t position, const Context& context)
    : name(field["Name"].text_or(fmt::format("argument{}", position))),
      memory(
          static_cast<Memory>(field["MemoryType"].choice({"Scalar", "Vector", "Local", "Symbol"}))),
      access(field["AccessType"].choice_or(context.access, {"ReadOnly", "WriteOnly", "ReadWrite"})),
      is_constant(lower_case(trimmed(field["MemType"].text_or(""))) == "constant"),
      fill(field, context.file, context.space.scope(),
           {.seed = position, .normal = context.normal_randoms}) {
  if (field["Output"].flag() && access == Access::read_only) access = Access::read_write;
  if (memory == Memory::scalar && !field["FillValue"] && !field["FillType"] && fill.file().empty())
    field["FillValue"].reject("a scalar needs a value");
  read_type(field, context.space);
  if (memory != Memory::scalar) read_size(field["Size"], context.space);
}

void Argument::read_type(const Field& field, const ConfigurationSpace& space) {
  const Field given = field["Type"];
  Json scope = space.scope();
  if (lower_case(trimmed(given.text())) == "custom") {
    custom_bytes_ = field["TypeSize"].count();
    if (custom_bytes_ == 0) field["TypeSize"].reject("a custom type needs a size in bytes");
  } else if (!scope.contains(given.text()) && element_type_named(given.text())) {
    type_ = Expression::constant(given.text(), given.where());
  } else {
    type_ = given.expression();
    for (const std::string& word : type_.names()) {
      if (!scope.contains(word))
        given.reject(fmt::format("unknown type '{:.60}'; {}", word, kTypeAdvice));
    }
  }

  widest_ = type(scope);
  for (const Parameter& parameter : space.parameters) {
    if (!type_.names().contains(parameter.name)) continue;
    Json varied = scope;
    for (const Json& value : parameter.values) {
      varied[parameter.name] = value;
      if (type(varied).precision() <= widest_.precision()) continue;
      widest_ = type(varied);
      scope = varied;
    }
  }
}

void Argument::read_size(const Field& size, const ConfigurationSpace& space) {
  const std::optional<std::int64_t> available = fill.available(widest_.lane);
  if (size) {
    size_ = read_size_expression(size, space);
  } else if (available) {
    size_ = Expression::constant(*available / widest_.lanes, size.where());
  } else if (memory != Memory::symbol) {
    size.reject("this is required, unless a file gives the values");
  }
  if (!size_.names().empty()) return;
  const double needed = size_.real({}) * widest_.lanes;
  if (needed > kMaxElements) size.reject(fmt::format("{} values are too many", needed));
  if (available && needed > *available) {
    size.reject(fmt::format("{} holds {} values, and {} are needed", fill.file().string(),
                            *available, needed));
  }
}

ElementType Argument::type(const Json& scope) const {
  if (custom_bytes_ > 0) return {DType::u8, custom_bytes_};
  const std::string named = python_text(type_.evaluate(scope));
  const std::optional<ElementType> type = element_type_named(named);
  if (!type) type_.reject(fmt::format("unknown type '{:.60}'; {}", named, kTypeAdvice));
  return *type;
}

std::int64_t Argument::count(const Json& scope) const {
  return element_count({size_.count(scope), type(scope).lanes});
}

Tensor Argument::values(const Json& scope) const {
  return fill.values(type(scope).lane, count(scope), widest_.lane, scope);
}

std::string Argument::key(const Json& scope) const {
  return fmt::format("{} {} {}", name_of(type(scope).lane), count(scope), fill.key(scope));
}

Tolerance::Tolerance(const Field& field)
    : method(field["ValidationMethod"].choice_or(
          Method::absolute,
          {"AbsoluteDifference", "SideBySideComparison", "SideBySideRelativeComparison"})) {
  if (const Field given = field["ValidationThreshold"]) {
    threshold = given.number();
    if (*threshold < 0) given.reject("a threshold cannot be negative");
  }
}

Reference::Reference(const Field& field, const std::vector<Argument>& arguments,
                     const Argument::Context& context)
    : Tolerance(field),
      target(find_target(field["TargetName"], arguments)),
      fill(field, context.file, context.space.scope(), {.normal = context.normal_randoms}) {
  if (field["Size"]) size = read_size_expression(field["Size"], context.space);
}

Tensor Reference::values(const Argument& argument, const Json& scope) const {
  const ElementType widest = argument.widest_type();
  std::int64_t count = argument.count(scope);
  if (size) count = std::min(count, element_count({size->count(scope), widest.lanes}));
  return fill.values(widest.lane, count, widest.lane, scope);
}

}  // namespace dynotune::kernel_tuning
