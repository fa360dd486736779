#include "hub/checksum.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/files.h"

namespace clove::hub {

std::string checksum(const std::filesystem::path& path, bool large, const Progress& progress) {
  constexpr size_t kPieceBytes = 8 << 20;
  const MappedFile file(path);
  const Bytes bytes = file.bytes();
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!context || EVP_DigestInit_ex(context.get(), large ? EVP_sha256() : EVP_sha1(), nullptr) != 1) {
    fail("OpenSSL cannot compute a checksum: check its configuration");
  }
  if (!large) {
    const std::string header = fmt::format("blob {}", bytes.size());
    EVP_DigestUpdate(context.get(), header.c_str(), header.size() + 1);  // with its zero byte
  }
  for (size_t done = 0; done < bytes.size();) {
    const Bytes piece = bytes.subspan(done, std::min(kPieceBytes, bytes.size() - done));
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
    file.release(piece);
    progress(done += piece.size(), bytes.size());
  }
  std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
  unsigned int size = 0;
  EVP_DigestFinal_ex(context.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
}

}  // namespace clove::hub
