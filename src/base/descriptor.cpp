#include "base/descriptor.h"

#include <cerrno>

#include "base/error.h"

namespace clove {
namespace {

std::string_view remedy(std::error_code cause) {
  // Conditions turn the codes of Windows into those of errno.
  const std::error_condition condition = cause.default_error_condition();
  switch (condition.category() == std::generic_category() ? condition.value() : 0) {
    case ENOENT:
    case ENOTDIR: return "check the path";
    case EISDIR: return "name a file, not a folder";
    case EACCES:
    case EPERM:
    case EROFS: return "check its permissions, or use another place";
#ifdef EDQUOT
    case EDQUOT:
#endif
    case ENOSPC:
    case EFBIG: return "free some space, or use another disk";
    case ENOMEM: return "free some memory, or raise the process's limits";
    default: return "check the file and its disk";
  }
}

}  // namespace

void Descriptor::write(const void* data, size_t size) const {
  for (Bytes rest(static_cast<const uint8_t*>(data), size); !rest.empty();) rest = rest.subspan(write_some(rest));
}

void Descriptor::fail_to_map_a_stream() const {
  fail("{} is a pipe or a device: save its content to a file first", name_.string());
}

void fail_to(std::string_view action, const std::filesystem::path& path, std::error_code cause) {
  fail("cannot {} {} ({}): {}", action, path.string(), cause.message(), remedy(cause));
}

}  // namespace clove
