#pragma once

#include <string_view>

#include "base/error.h"

namespace clove::gguf {

// Names the things that a download leaves under a model's name by mistake. Errors call the file `name`.
inline void refuse_failed_download(std::string_view content, std::string_view name) {
  if (content.empty()) fail("{} is empty: download it again", name);
  if (content.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the model: fetch the model with `git lfs pull`, or use -hf", name);
  }
  const std::string_view head = content.substr(0, 64);
  const size_t start = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool is_text = !head.contains('\0');
  if (is_text && start != std::string_view::npos && head[start] == '<') {
    fail("{} is an HTML page, not a model: download the file itself (a /resolve/ link, not /blob/), or use -hf", name);
  }
}

}  // namespace clove::gguf
