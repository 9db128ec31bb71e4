#include "cuda/libraries/library_step.h"

#include <algorithm>

#include "base/error.h"
#include "ir/transform.h"

namespace dynotune::cuda {
namespace {

const Knob kLibraryWorkspace({.name = "library:workspace_mib",
                              .values = {"256", "32", "0"},
                              .help = "The most scratch memory for one cuBLASLt or cuDNN call.",
                              .gain = 0});

class StoredCall : public LibraryCall {
 public:
  StoredCall(std::shared_ptr<Routine> routine, Json places)
      : routine_(std::move(routine)), places_(std::move(places)) {}

  void enqueue(const std::vector<void*>& addresses, CUstream stream) override {
    Pointers pointers;
    for (const Json& place : places_) {
      pointers.all.at(place.at("slot")) =
          static_cast<char*>(addresses.at(place.at("argument"))) + place.at("offset").get<size_t>();
    }
    routine_->enqueue(pointers, stream);
  }

 private:
  std::shared_ptr<Routine> routine_;
  Json places_;
};

}  // namespace

std::optional<Algorithm> AlgorithmChoice::find(const Json& problem) const {
  const std::vector<Algorithm> found =
      library->algorithms(problem, count, workspace_limit, ordinal);
  if (found.empty()) return std::nullopt;
  if (rank >= std::ssize(found))
    fail<TacticUnsuited>("the library has only {} algorithm(s)", found.size());
  return found[rank];
}

std::vector<Tactic> ranked_tactics(
    const std::string& name, int count, VendorLibrary& library, const TacticRequest& request,
    const std::function<void(const AlgorithmChoice&, Emitter&)>& emit) {
  const std::string mebibytes = request.choices.get(kLibraryWorkspace);
  // The limit changes what each rank stands for.
  const std::string limit = mebibytes == kLibraryWorkspace.fallback() ? "" : ":w" + mebibytes;
  std::vector<Tactic> tactics;
  for (int rank = 0; rank < count; ++rank) {
    const AlgorithmChoice choice{&library, request.ordinal, std::stoll(mebibytes) << 20, count,
                                 rank};
    tactics.push_back({.name = fmt::format("{}{}:{}", name, limit, rank),
                       .emit = [choice, emit](Emitter& emitter) { emit(choice, emitter); },
                       .library_version = library.version()});
  }
  return tactics;
}

int algorithms_at(int effort) { return std::array{1, 1, 2, 4, 8, 16}.at(effort); }

void emit_library_call(const std::string& kind, Json problem, const Algorithm& algorithm,
                       std::map<Slot, View> views, Emitter& emitter) {
  if (algorithm.workspace_bytes > 0) {
    views[Slot::workspace].buffer = emitter.scratch(DType::u8, algorithm.workspace_bytes);
  }
  Step step{.kind = kind};
  Json places = Json::array();
  for (const auto& [slot, view] : views) {
    auto argument = std::ranges::find(step.arguments, view.buffer, &Argument::buffer);
    if (argument == step.arguments.end()) argument = step.arguments.insert(argument, {view.buffer});
    argument->written |= slot == Slot::result || slot == Slot::workspace;
    places.push_back({{"slot", slot},
                      {"argument", argument - step.arguments.begin()},
                      {"offset", view.offset * size_of(emitter.buffers()[view.buffer].type)}});
  }
  step.parameters = {{"problem", std::move(problem)},
                     {"algorithm", algorithm.recipe},
                     {"workspace", algorithm.workspace_bytes},
                     {"places", std::move(places)}};
  if (!algorithm.compiled.empty()) step.parameters["compiled"] = algorithm.compiled;
  emitter.add(std::move(step));
}

std::shared_ptr<LibraryCall> load_library_call(VendorLibrary& library, const Step& step,
                                               int ordinal) {
  const Json& stored = step.parameters;
  const Algorithm algorithm{stored.at("algorithm").get<std::vector<std::int64_t>>(),
                            stored.at("workspace").get<std::int64_t>(),
                            stored.value("compiled", "")};
  return std::make_shared<StoredCall>(library.load(stored.at("problem"), algorithm, ordinal),
                                      stored.at("places"));
}

ir::Expr zero_padded(const ir::Expr& element, const Shape& shape, const Shape& padded,
                     const Shape& before) {
  if (padded == shape) return element;
  ir::Index index = ir::axis_variables(padded);
  ir::Expr inside = ir::integer_constant(DType::boolean, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!before.empty()) index[axis] = index[axis] - before[axis];
    inside = inside && ir::in_range(index[axis], shape[axis]);
  }
  return ir::select(inside, ir::substitute(element, index), 0);
}

}  // namespace dynotune::cuda
