// Which of a repository's models a tag asks for.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "convert/convert.h"
#include "hub/listing.h"
#include "hub/names.h"

namespace clove::hub {

struct Choice {
  std::vector<RemoteFile> parts;                    // of a GGUF model, in order
  const convert::OutputType* conversion = nullptr;  // or else what to make of the safetensors
  std::set<std::string> tags;                       // those known to give this same choice
};

// If nothing fits, the Error lists what there is.
Choice choose(const ModelName& name, const Listing& listing);

}  // namespace clove::hub
