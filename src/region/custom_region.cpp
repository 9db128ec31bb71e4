#include "region/custom_region.h"

#include "base/error.h"
#include "base/hash.h"
#include "custom/kernel.h"

namespace dynotune {

std::string CustomRegion::identity() const {
  std::string text = call->kernel->hash() + to_text(call->attributes) + digest(reference);
  for (const CustomTensor& input : call->inputs) {
    if (input.elements)
      text += fmt::format(" {} {}", input.slot, content_hash(input.elements->bytes()));
  }
  for (const ir::Buffer& buffer : reference.buffers) text += content_hash(buffer.literal.bytes());
  return content_hash(text);
}

}  // namespace dynotune
