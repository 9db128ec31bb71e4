#include <algorithm>

#include "ir/codes.h"
#include "ir/transform.h"
#include "passes/graph_tools.h"
#include "passes/stages.h"

namespace dynotune::passes {
namespace {

using ir::Expr;

const Knob kEpilogue({
    .name = "fuse:epilogue",
    .values = {"full", "constants", "off"},
    .help = "The pointwise work that a product or convolution takes over: all of it, only what "
            "reads no other activation (a residual then goes to the next kernel), or none.",
    .per_site = true,
    .gain = 0.002,
    .site_gain = 0.01,
    .rebuild = Rebuild::retime,
});

constexpr size_t kMostMembers = 48;
constexpr int kLargestEpilogue = 300;

class EpilogueGrower {
 public:
  EpilogueGrower(Stages& stages, Choices& choices)
      : stages_(stages), choices_(choices), owners_(stages.size(), -1), depths_(stages.size()) {}

  void run() {
    std::map<int, std::vector<int>> groups;
    for (int number = 0; number < std::ssize(stages_); ++number) {
      const Stage& stage = stages_[number];
      for (const int source : stage.sources())
        depths_[number] = std::max(depths_[number], depths_[source]);
      if (stage.is_heavy()) ++depths_[number];
      owners_[number] = stage.is_heavy() ? number : owner_for(stage);
      if (owners_[number] >= 0) groups[owners_[number]].push_back(number);
    }
    for (const auto& [heavy, members] : groups) absorb(members);
    link_stages(stages_);
  }

 private:
  /// Of the heavy operations that a map follows, the deepest: the others can then run beside it.
  int owner_for(const Stage& map) const {
    if (!map.is_map() || map.value->reduce_depth > 0 || map.feeds_softmax) return -1;
    std::map<int, bool> in_order;
    for (const Expr& load : ir::loads_in({map.value})) {
      const int owner = owners_[load->integer];
      if (owner < 0) continue;
      // A reshape would undo the layout that choose_layouts() gives the result.
      const bool may_reshape = stages_[owner].operation->visit(
          [](const ir::MatMul&) { return true; }, [](const ir::Conv&) { return false; },
          [](const ir::Attention&) { return false; });
      in_order.try_emplace(owner, true).first->second &=
          (may_reshape || map.shape == stages_[owner].shape) &&
          reads_in_order(load, stages_[load->integer].shape, map.shape);
    }
    int deepest = -1;
    for (const auto& [owner, fits] : in_order) {
      if (fits && (deepest < 0 || depths_[owner] >= depths_[deepest])) deepest = owner;
    }
    return deepest;
  }

  /// Codes are smaller to store than what follows from them alone.
  bool only_decodes(const Stage& map, int codes) const {
    return ir::is_code(stages_[codes].type) && size_of(map.type) > 1 &&
           map.kind != Stage::Kind::output && std::ranges::all_of(map.sources(), [&](int source) {
             return source == codes || stages_[source].is_constant;
           });
  }

  /// Merges the longest run of `members`, the heavy operation first, that leaves one result.
  void absorb(const std::vector<int>& members) {
    Stage merged = stages_[members[0]];
    const std::string setting = choices_.peek(kEpilogue, merged.site);
    std::map<int, Expr> elements{{members[0], merged.value}};
    std::set<int> awaited = merged.readers;
    std::vector<std::string> origins = merged.origins;
    bool reads_activation = false;
    int last = members[0];
    for (size_t k = 1; k < std::min(members.size(), kMostMembers); ++k) {
      const Stage& map = stages_[members[k]];
      const Expr element = elements[members[k]] =
          ir::replace_loads(ir::substitute(map.value, reshaped_axes(merged.domain, map.shape)),
                            [&](const Expr& load) {
                              const auto member = elements.find(static_cast<int>(load->integer));
                              if (member != elements.end()) return member->second;
                              reads_activation |= !stages_[load->integer].is_constant;
                              return load;
                            });
      if (size_of({element}) > kLargestEpilogue) break;
      add_origins(origins, map.origins);
      awaited.erase(members[k]);
      if (awaited.empty() && !only_decodes(map, last)) {
        if (!map.is_view) choices_.get(kEpilogue, merged.site);
        if (setting == "off" || (setting == "constants" && reads_activation)) break;
        last = members[k];
        merged.value = element;
        merged.origins = origins;
      }
      if (map.kind == Stage::Kind::output) break;
      awaited.insert(map.readers.begin(), map.readers.end());
    }
    Stage& result = stages_[last];
    if (last != members[0])
      merged.valid = ir::substitute(result.valid, reshaped_axes(merged.domain, result.shape));
    merged.sizes = result.sizes;
    merged.next_of = result.next_of;
    merged.kind = result.kind;
    merged.type = result.type;
    merged.shape = result.shape;
    merged.readers = result.readers;
    result = std::move(merged);
  }

  Stages& stages_;
  Choices& choices_;
  std::vector<int> owners_;
  /// The most heavy operations on any path to a stage.
  std::vector<int> depths_;
};

}  // namespace

void grow_epilogues(Stages& stages, Choices& choices) { EpilogueGrower(stages, choices).run(); }

}  // namespace dynotune::passes
