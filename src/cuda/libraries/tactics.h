#pragma once

#include "cuda/libraries/library.h"
#include "cuda/providers.h"

namespace dynotune::cuda {

/// A matmul, or a convolution whose windows do not overlap.
bool is_product(const Region& region);
/// For a region that is_product(); `library` solves Products.
std::vector<Tactic> product_tactics(const TacticRequest& request, VendorLibrary& library);

/// A convolution over one to three axes, in a type that cuDNN takes.
bool is_library_convolution(const Region& region);
/// For a region that is_library_convolution(); `library` solves Convolutions.
std::vector<Tactic> convolution_tactics(const TacticRequest& request, VendorLibrary& library);

/// A long attention with no mask.
bool is_library_attention(const Region& region);
/// For a region that is_library_attention(); `library` solves LibraryAttentions.
std::vector<Tactic> attention_tactics(const TacticRequest& request, VendorLibrary& library);

}  // namespace dynotune::cuda
