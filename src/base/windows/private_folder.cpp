#include <windows.h>

// Only after it.
#include <aclapi.h>

#include <array>
#include <memory>

#include "base/descriptor.h"

namespace clove {
namespace {

using LocalMemory = std::unique_ptr<void, decltype(&LocalFree)>;

// The user who runs this process.
class CurrentUser {
 public:
  // Errors name `folder`.
  explicit CurrentUser(const std::filesystem::path& folder) {
    HANDLE token = nullptr;
    if (OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) == FALSE) fail_to("protect", folder);
    const std::unique_ptr<void, decltype(&CloseHandle)> closer(token, CloseHandle);
    DWORD size = 0;
    if (GetTokenInformation(token, TokenUser, &answer_, sizeof answer_, &size) == FALSE) fail_to("protect", folder);
  }

  [[nodiscard]] PSID id() const { return answer_.user.User.Sid; }

 private:
  struct {
    TOKEN_USER user;
    std::array<BYTE, SECURITY_MAX_SID_SIZE> room_for_id;
  } answer_{};
};

}  // namespace

bool make_private(const std::filesystem::path& folder) {
  const auto check = [&](DWORD status) {
    if (status != ERROR_SUCCESS) fail_to("protect", folder, {static_cast<int>(status), std::system_category()});
  };
  std::wstring name = folder.native();
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR security = nullptr;
  check(GetNamedSecurityInfoW(name.data(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, nullptr, nullptr,
                              nullptr, &security));
  const LocalMemory security_memory(security, LocalFree);
  const CurrentUser user(folder);
  // What an elevated process creates belongs to the administrators, whom nothing keeps out.
  if (EqualSid(owner, user.id()) == FALSE && IsWellKnownSid(owner, WinBuiltinAdministratorsSid) == FALSE) return false;

  EXPLICIT_ACCESS_W rule{FILE_ALL_ACCESS, SET_ACCESS, SUB_CONTAINERS_AND_OBJECTS_INHERIT};
  BuildTrusteeWithSidW(&rule.Trustee, user.id());
  PACL rules = nullptr;
  check(SetEntriesInAclW(1, &rule, nullptr, &rules));
  const LocalMemory rules_memory(rules, LocalFree);
  check(SetNamedSecurityInfoW(name.data(), SE_FILE_OBJECT,
                              DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION, nullptr, nullptr, rules,
                              nullptr));
  return true;
}

}  // namespace clove
