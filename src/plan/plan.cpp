#include "plan/plan.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "ir/expr_json.h"

namespace dynotune {
namespace {

using Role = ir::Buffer::Role;

DType type_from(const Json& json) {
  const auto type = dtype_named(json.get<std::string>());
  if (!type) fail<InputError>("a plan has the unknown type {}", to_text(json));
  return *type;
}

Json buffer_to_json(const ir::Buffer& buffer) {
  Json json{buffer.role, name_of(buffer.type), buffer.count, buffer.weight};
  if (buffer.role == Role::literal) json.push_back(tensor_to_json(buffer.literal));
  return json;
}

ir::Buffer buffer_from_json(const Json& json) {
  ir::Buffer buffer{json.at(0), type_from(json.at(1)),
                    element_count({json.at(2).get<std::int64_t>()}), json.at(3)};
  if (buffer.role == Role::literal) buffer.literal = tensor_from_json(json.at(4));
  return buffer;
}

ir::Index sizes_from_json(const Json& json) { return ir::expressions_from_json(json, 1); }

Json port_to_json(const Port& port) {
  Json json{{"name", port.name},
            {"type", name_of(port.type)},
            {"shape", port.shape},
            {"buffer", port.buffer},
            {"length_port", port.length_port.value_or(-1)},
            {"length_axis", port.length_axis},
            {"is_length", port.is_length}};
  if (!port.sizes.empty()) json["sizes"] = ir::expressions_to_json(port.sizes);
  if (port.is_recurrent) json["is_recurrent"] = true;
  return json;
}

Port port_from_json(const Json& json) {
  const int length_port = json.at("length_port");
  return {json.at("name"),
          type_from(json.at("type")),
          json.at("shape"),
          json.at("buffer"),
          length_port < 0 ? std::nullopt : std::optional(length_port),
          json.at("length_axis"),
          json.at("is_length"),
          json.contains("sizes") ? sizes_from_json(json["sizes"]) : ir::Index(),
          json.value("is_recurrent", false)};
}

Json requirement_to_json(const ir::Requirement& requirement) {
  return {requirement.origin, ir::expressions_to_json({requirement.holds})};
}

ir::Requirement requirement_from_json(const Json& json) {
  return {sizes_from_json(json.at(1)).at(0), json.at(0)};
}

Json alias_to_json(const Aliases::value_type& entry) {
  const auto& [whole, offset, elements, parts] = entry.second;
  return {entry.first, whole, offset, elements, parts};
}

/// What decides the step's work.
Json work_to_json(const Step& step) {
  Json arguments = Json::array();
  for (const auto& [buffer, written] : step.arguments) arguments.push_back({buffer, written});
  return {{"kind", step.kind},
          {"parameters", step.parameters},
          {"code", step.code},
          {"arguments", arguments},
          {"after", step.after}};
}

Json step_to_json(const Step& step) {
  Json json = work_to_json(step);
  json.update({{"site", step.site},
               {"summary", step.summary},
               {"tactic", step.tactic},
               {"precision", step.precision},
               {"origins", step.origins},
               {"flops", step.flops}});
  return json;
}

Step step_from_json(const Json& json) {
  Step step{.kind = json.at("kind"),
            .parameters = json.at("parameters"),
            .code = json.at("code"),
            .after = json.at("after"),
            .site = json.at("site"),
            .summary = json.at("summary"),
            .tactic = json.at("tactic"),
            .precision = json.at("precision"),
            .origins = json.at("origins"),
            .flops = json.at("flops")};
  for (const Json& argument : json.at("arguments"))
    step.arguments.push_back({argument.at(0), argument.at(1)});
  return step;
}

template <class Items, class Convert>
auto converted(const Items& items, Convert convert) {
  std::vector<decltype(convert(*items.begin()))> result;
  result.reserve(items.size());
  for (const auto& item : items) result.push_back(convert(item));
  return result;
}

void require_consistent(const Plan& plan) {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) fail<InputError>("a plan refers to {} that it does not have", what);
  };
  const auto has_buffer = [&](int buffer) {
    return buffer >= 0 && buffer < std::ssize(plan.buffers);
  };
  require(plan.offsets.size() == plan.buffers.size() && plan.arena_bytes >= 0, "offsets");
  for (size_t number = 0; number < plan.buffers.size(); ++number) {
    const ir::Buffer& buffer = plan.buffers[number];
    const auto bytes = static_cast<std::int64_t>(buffer.bytes());
    require(buffer.role != Role::scratch ||
                (plan.offsets[number] >= 0 && plan.offsets[number] <= plan.arena_bytes - bytes),
            "memory");
    require(!ir::traits_of(buffer.role).name.empty() &&
                (buffer.role != Role::literal || buffer.literal.bytes().size() == buffer.bytes()),
            "a constant");
  }
  for (const auto* ports : {&plan.inputs, &plan.outputs, &plan.states}) {
    for (const Port& port : *ports) {
      require(
          has_buffer(port.buffer) && plan.buffers[port.buffer].count == element_count(port.shape),
          "a buffer");
      require(port.sizes.empty() || port.sizes.size() == port.shape.size(), "an axis");
      require(port.length_port.value_or(-1) < std::ssize(plan.outputs), "an output");
    }
  }
  for (const auto* steps : {&plan.setup, &plan.steps}) {
    for (const Step& step : *steps) {
      for (const Argument& argument : step.arguments)
        require(has_buffer(argument.buffer), "a buffer");
      for (const int earlier : step.after)
        require(earlier >= 0 && earlier < &step - steps->data(), "a step");
    }
  }
}

}  // namespace

std::vector<Port> at_true_sizes(std::vector<Port> ports, const std::vector<std::int64_t>& extents) {
  for (Port& port : ports) {
    for (size_t axis = 0; axis < port.sizes.size(); ++axis) {
      const std::int64_t size = ir::value_at(port.sizes[axis], extents);
      ensure(size >= 0 && size <= port.shape[axis], "a size within its capacity");
      port.shape[axis] = size;
    }
  }
  return ports;
}

Json tensor_to_json(const Tensor& tensor) {
  return {name_of(tensor.type()), tensor.shape(),
          Json::binary({tensor.bytes().begin(), tensor.bytes().end()})};
}

Tensor tensor_from_json(const Json& json) {
  const DType type = type_from(json.at(0));
  const Shape shape = json.at(1);
  const Json::binary_t& bytes = json.at(2).get_binary();
  if (bytes.size() != element_count(shape) * size_of(type)) {
    fail<InputError>("a stored tensor of shape {} has {} bytes", to_string(shape), bytes.size());
  }
  return {type, shape, SharedBytes::from({bytes.begin(), bytes.end()})};
}

std::string Plan::fingerprint() const {
  const std::vector<std::uint8_t> bytes =
      Json::to_cbor({converted(buffers, buffer_to_json), offsets, converted(setup, work_to_json),
                     converted(steps, work_to_json), settings});
  return content_hash({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

size_t Plan::constant_bytes() const {
  std::set<int> counted;
  size_t bytes = 0;
  for (const Step& step : steps) {
    for (const auto& [buffer, written] : step.arguments) {
      if (buffers[buffer].is_constant() && counted.insert(buffer).second)
        bytes += buffers[buffer].bytes();
    }
  }
  return bytes;
}

size_t Plan::context_bytes() const {
  size_t bytes = arena_bytes;
  for (const ir::Buffer& buffer : buffers)
    bytes += buffer.is_port() || buffer.role == Role::state ? buffer.bytes() : 0;
  return bytes;
}

double Plan::bytes_moved(const Step& step) const {
  const auto bytes = [&](int buffer) {
    const auto alias = aliases.find(buffer);
    return alias == aliases.end() ? buffers[buffer].bytes()
                                  : alias->second.elements * size_of(buffers[buffer].type);
  };
  size_t written = 0;
  for (const auto& [buffer, is_written] : step.arguments) written += is_written ? bytes(buffer) : 0;
  double total = 0;
  for (const auto& [buffer, is_written] : step.arguments) {
    const bool is_table = step.flops == 0 && buffers[buffer].is_constant();
    total += static_cast<double>(is_table ? std::min(bytes(buffer), 2 * written) : bytes(buffer));
  }
  return total;
}

Json plan_to_json(const Plan& plan) {
  Json json{{"inputs", converted(plan.inputs, port_to_json)},
            {"outputs", converted(plan.outputs, port_to_json)},
            {"states", converted(plan.states, port_to_json)},
            {"buffers", converted(plan.buffers, buffer_to_json)},
            {"offsets", plan.offsets},
            {"arena_bytes", plan.arena_bytes},
            {"setup", converted(plan.setup, step_to_json)},
            {"steps", converted(plan.steps, step_to_json)},
            {"settings", plan.settings},
            {"remarks", plan.remarks},
            {"requirements", converted(plan.requirements, requirement_to_json)}};
  if (!plan.aliases.empty()) json["aliases"] = converted(plan.aliases, alias_to_json);
  return json;
}

Plan plan_from_json(const Json& json, const std::map<std::string, SharedBytes>& code) {
  Plan plan{.inputs = converted(json.at("inputs"), port_from_json),
            .outputs = converted(json.at("outputs"), port_from_json),
            .buffers = converted(json.at("buffers"), buffer_from_json),
            .offsets = json.at("offsets"),
            .arena_bytes = json.at("arena_bytes"),
            .setup = converted(json.at("setup"), step_from_json),
            .steps = converted(json.at("steps"), step_from_json),
            .settings = json.at("settings"),
            .remarks = json.at("remarks")};
  plan.requirements = converted(json.value("requirements", Json::array()), requirement_from_json);
  plan.states = converted(json.value("states", Json::array()), port_from_json);
  for (const Json& alias : json.value("aliases", Json::array()))
    plan.aliases[alias.at(0)] = {alias.at(1), alias.at(2), alias.at(3), alias.at(4)};
  for (const auto* steps : {&plan.setup, &plan.steps}) {
    for (const Step& step : *steps) {
      if (step.code.empty()) continue;
      if (!code.contains(step.code))
        fail<InputError>("a plan refers to code that it does not have");
      plan.code[step.code] = code.at(step.code);
    }
  }
  require_consistent(plan);
  return plan;
}

}  // namespace dynotune
