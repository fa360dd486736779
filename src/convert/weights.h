#pragma once

#include "convert/config.h"
#include "convert/safetensors.h"
#include "gguf/writer.h"

namespace clove::convert {

// Adds the model's tensors to `writer` under their GGUF names, with matrices in `format`. A missing tensor, a wrong
// shape, or a tensor that the family has no place for is an Error. Values are read only while the file is written.
void write_weights(const Config& config, SourceTensors sources, gguf::Format format, gguf::Writer& writer);

}  // namespace clove::convert
