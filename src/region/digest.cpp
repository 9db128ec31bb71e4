#include "base/error.h"
#include "base/hash.h"
#include "ir/expr_json.h"
#include "region/program.h"

namespace dynotune {

std::string digest(const Program& program) {
  Json parts = Json::array();
  for (const auto* ports : {&program.inputs, &program.outputs, &program.states}) {
    for (const Port& port : *ports) {
      parts.push_back({port.name, name_of(port.type), port.shape, port.buffer,
                       port.length_port.value_or(-1), port.length_axis, port.is_recurrent,
                       ir::expressions_to_json(port.sizes)});
    }
  }
  for (const ir::Requirement& each : program.requirements)
    parts.push_back(ir::expressions_to_json({each.holds}));
  std::string text = to_text(parts);
  for (const ir::Buffer& each : program.buffers)
    text += fmt::format(" {} {} {}", ir::traits_of(each.role).name, name_of(each.type), each.count);
  for (const PlacedRegion& each : program.regions)
    text += fmt::format(" {} {}", each.region.signature(), each.buffers);
  for (const auto& [buffer, alias] : program.aliases)
    text += fmt::format(" {} {} {} {}", buffer, alias.whole, alias.offset, alias.parts);
  return content_hash(text);
}

}  // namespace dynotune
