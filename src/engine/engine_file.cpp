#include "engine/engine_file.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/snapshot.h"
#include "engine/compact_weights.h"
#include "engine/shape_ranges.h"
#include "onnx/state.h"

namespace dynotune {
namespace {

constexpr std::string_view kMagic = "DYNOTUNE";
constexpr std::int64_t kBlobAlignment = 64;
/// Plans are a cache, so a change to their form raises this and not kEngineFormat.
constexpr int kPlanForm = 1;

struct Header {
  std::array<char, 8> magic{};
  std::uint32_t format = kEngineFormat;
  std::uint32_t reserved = 0;
  std::uint64_t file_size = 0;
  std::uint64_t index_offset = 0;
  std::uint64_t index_checksum = 0;
};

std::string_view as_text(const std::vector<std::uint8_t>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class BlobList {
 public:
  size_t add(std::string_view bytes) {
    blobs_.push_back(bytes);
    return blobs_.size() - 1;
  }

  void write(Json index, const std::function<void(std::string_view)>& write) const {
    std::vector<std::uint64_t> checksums(blobs_.size());
    parallel_for(blobs_.size(), [&](size_t k) { checksums[k] = checksum(blobs_[k]); });
    std::int64_t end = sizeof(Header);
    for (size_t k = 0; k < blobs_.size(); ++k) {
      end = round_up(end, kBlobAlignment);
      index["blobs"].push_back({end, blobs_[k].size(), checksums[k]});
      end += std::ssize(blobs_[k]);
    }
    const std::vector<std::uint8_t> packed = Json::to_cbor(index);
    Header header{.file_size = end + packed.size(),
                  .index_offset = static_cast<std::uint64_t>(end),
                  .index_checksum = checksum(as_text(packed))};
    std::ranges::copy(kMagic, header.magic.begin());
    write({reinterpret_cast<const char*>(&header), sizeof header});
    end = sizeof header;
    for (const std::string_view blob : blobs_) {
      write(std::string(round_up(end, kBlobAlignment) - end, '\0'));
      write(blob);
      end = round_up(end, kBlobAlignment) + std::ssize(blob);
    }
    write(as_text(packed));
  }

 private:
  std::vector<std::string_view> blobs_;
};

Json binding_to_json(const onnx::Binding& binding) {
  Json values = Json::object();
  for (const auto& [name, tensor] : binding.values) values[name] = tensor_to_json(tensor);
  Json json{
      {"shapes", binding.shapes}, {"values", values}, {"ranges", ranges_to_json(binding.ranges)}};
  if (!binding.waits.empty()) json["waits"] = binding.waits;
  return json;
}

onnx::Binding binding_from_json(const Json& json) {
  onnx::Binding binding{json.at("shapes")};
  for (const auto& [name, tensor] : json.at("values").items())
    binding.values[name] = tensor_from_json(tensor);
  // Format 1 has none.
  binding.ranges = ranges_from_json(json.value("ranges", Json::array()), binding.shapes);
  binding.waits = json.value("waits", binding.waits);
  return binding;
}

Header read_header(std::string_view bytes, const std::string& name) {
  if (bytes.empty()) fail<InputError>("'{}' is empty", name);
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size())))
    fail<InputError>("'{}' is not a Dynotune engine", name);
  Header header;
  if (bytes.size() < sizeof header)
    fail<InputError>("the engine '{}' is cut short, at {} bytes", name, bytes.size());
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.format > kEngineFormat) {
    fail<InputError>("the engine '{}' has format {}; this Dynotune reads up to format {}", name,
                     header.format, kEngineFormat);
  }
  if (bytes.size() < header.file_size) {
    fail<InputError>("the engine '{}' is cut short: it has {} of {} bytes", name, bytes.size(),
                     header.file_size);
  }
  if (bytes.size() > header.file_size || header.index_offset > bytes.size() ||
      checksum(bytes.substr(header.index_offset)) != header.index_checksum) {
    fail<InputError>("the engine '{}' is damaged: its index does not match its checksum", name);
  }
  return header;
}

std::vector<SharedBytes> read_blobs(const Json& table, const SharedBytes& bytes,
                                    const std::string& name) {
  std::vector<SharedBytes> blobs(table.size());
  parallel_for(blobs.size(), [&](size_t k) {
    const auto [offset, size, sum] = table.at(k).get<std::array<std::uint64_t, 3>>();
    if (offset <= bytes.view.size()) blobs[k] = bytes.slice(offset, size);
    if (blobs[k].view.size() != size || checksum(blobs[k].view) != sum) {
      fail<InputError>("the engine '{}' is damaged: {} bytes at {} do not match their checksum",
                       name, size, offset);
    }
  });
  return blobs;
}

using CodeByKey = std::map<std::string, SharedBytes>;

CodeByKey code_in(const Json& index, const std::vector<SharedBytes>& blobs) {
  CodeByKey code;
  // A copy, since plans may outlive the weights that share their file.
  for (const auto& [key, number] : index.at("code").items())
    code[key] = SharedBytes::from(std::string(blobs.at(number).view));
  return code;
}

DevicePlans device_plans_from(const Json& entry, const std::vector<SharedBytes>& blobs) {
  const CodeByKey code = code_in(entry, blobs);
  const Json& device = entry.at("device");
  DevicePlans result;
  result.route = Route::parse(entry.at("route").get<std::string>());
  result.device_kind = device.at("kind");
  result.device_model = device.at("model");
  // In format 1, plans are for one model of device alone.
  result.device_profile = device.value("profile", result.device_model);
  result.versions = device.at("versions");
  result.library_versions = device.at("libraries");
  for (const Json& each : entry.at("plans")) {
    ShapePlan& read = result.plans.emplace_back();
    read.binding = binding_from_json(each.at("binding"));
    read.resolved = Route::parse(each.at("resolved").get<std::string>());
    if (each.at("form") != kPlanForm) continue;
    read.plan = std::make_shared<Plan>(plan_from_json(each.at("plan"), code));
    read.program = each.value("program", "");
  }
  if (result.plans.empty()) fail<InputError>("it has no plan");
  return result;
}

Json device_plans_to_json(const DevicePlans& device, BlobList& blobs) {
  Json entry{{"route", device.route.text()},
             {"device",
              {{"kind", device.device_kind},
               {"model", device.device_model},
               {"profile", device.device_profile},
               {"versions", device.versions},
               {"libraries", device.library_versions}}},
             {"code", Json::object()},
             {"plans", Json::array()}};
  for (const auto& [binding, resolved, plan, program] : device.plans) {
    // One that could not be read is rebuilt on its own device.
    entry["plans"].push_back({{"binding", binding_to_json(binding)},
                              {"resolved", resolved.text()},
                              {"form", plan ? kPlanForm : 0},
                              {"plan", plan ? plan_to_json(*plan) : Json()},
                              {"program", program}});
    if (!plan) continue;
    for (const auto& [key, code] : plan->code) {
      if (!entry["code"].contains(key)) entry["code"][key] = blobs.add(code.view);
    }
  }
  return entry;
}

/// `narrow` lists those that are stored in 16 bits: each one's number, and whether it is bf16.
void widen_weights(const Json& narrow, std::vector<SharedBytes>& weights) {
  const auto types = narrow.get<std::map<size_t, bool>>();
  parallel_for(weights.size(), [&](size_t k) {
    if (!types.contains(k)) return;
    const Tensor stored(types.at(k) ? DType::bf16 : DType::f16, {std::ssize(weights[k].view) / 2},
                        weights[k]);
    weights[k] = stored.converted(DType::f32).shared_bytes();
  });
}

EngineImage image_from(const Json& index, const std::vector<SharedBytes>& blobs) {
  std::vector<SharedBytes> weights;
  for (const size_t number : index.at("weights")) weights.push_back(blobs.at(number));
  EngineImage image{device_plans_from(index, blobs)};
  image.is_compact = index.contains("narrow_weights");
  if (image.is_compact) widen_weights(index["narrow_weights"], weights);
  image.model = onnx::with_stored_state(
      onnx::Model::assemble(blobs.at(index.at("structure")).view, std::move(weights)),
      index.value("state", Json()));
  index.at("calibration").get_to(image.calibration);
  if (index.contains("other_devices")) {
    for (const Json& entry : index["other_devices"])
      image.other_devices.push_back(device_plans_from(entry, blobs));
  }
  return image;
}

template <class Read>
auto parse_container(const SharedBytes& bytes, const Header& header, const std::string& name,
                     Read read) {
  try {
    const Json index = Json::from_cbor(bytes.view.substr(header.index_offset));
    const std::vector<SharedBytes> blobs = read_blobs(index.at("blobs"), bytes, name);
    try {
      return read(index, blobs);
    } catch (const InputError& error) {
      fail<InputError>("the engine '{}' cannot be used: {}", name, error.what());
    }
  } catch (const Json::exception& error) {
    fail<InputError>("the engine '{}' is damaged: {}", name, error.what());
  } catch (const std::out_of_range&) {
    fail<InputError>("the engine '{}' is damaged: its index refers to data that it lacks", name);
  }
}

}  // namespace

void write_engine(const EngineImage& image, const std::function<void(std::string_view)>& write) {
  BlobList blobs;
  const std::string structure = image.model->structure();
  Json index{{"structure", blobs.add(structure)},
             {"state", onnx::state_to_json(*image.model)},
             {"calibration", image.calibration},
             {"weights", Json::array()}};
  const std::vector<Tensor>& own = image.model->weights();
  const std::vector<Tensor> weights = image.is_compact ? compact_weights(image) : own;
  std::map<size_t, bool> narrow;
  for (size_t k = 0; k < weights.size(); ++k) {
    index["weights"].push_back(blobs.add(weights[k].bytes()));
    if (weights[k].type() != own[k].type()) narrow[k] = weights[k].type() == DType::bf16;
  }
  if (image.is_compact) index["narrow_weights"] = narrow;
  index.update(device_plans_to_json(image, blobs));
  for (const DevicePlans& each : image.other_devices)
    index["other_devices"].push_back(device_plans_to_json(each, blobs));
  blobs.write(std::move(index), write);
}

void save_engine(const EngineImage& image, const fs::path& path) {
  AtomicFile file(path);
  write_engine(image, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

void save_plans(const DevicePlans& plans, const fs::path& path) {
  BlobList blobs;
  AtomicFile file(path);
  blobs.write(device_plans_to_json(plans, blobs),
              [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

DevicePlans read_plans(const fs::path& path) {
  const SharedBytes bytes = snapshot_file(path);
  const std::string name = path.string();
  return parse_container(bytes, read_header(bytes.view, name), name, device_plans_from);
}

EngineImage parse_engine(const SharedBytes& bytes, const std::string& name) {
  const Header header = read_header(bytes.view, name);
  EngineImage image = parse_container(bytes, header, name, image_from);
  // The index holds the checksum of every blob.
  image.checksum = header.index_checksum;
  return image;
}

EngineImage read_engine(const fs::path& path) {
  return parse_engine(snapshot_file(path), path.string());
}

bool is_engine_file(const fs::path& path) {
  const SharedBytes bytes = map_file(path);
  return bytes.view.empty() ? path.extension() != ".onnx"
                            : kMagic.starts_with(bytes.view.substr(0, kMagic.size()));
}

}  // namespace dynotune
