// GCC 12's std::filesystem::path writes narrow names as UTF-8, but reads them as Latin-1, through the standard codecvt
// for wchar_t. With GCC, CMakeLists.txt has the linker put this function in the place of the facet's do_in().
#include <windows.h>

#include <locale>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::codecvt_base::result __wrap__ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_(
    const void* /*facet*/, std::mbstate_t& /*state*/, const char* from, const char* from_end, const char*& from_next,
    wchar_t* to, const wchar_t* to_end, wchar_t*& to_next) {
  const int count = MultiByteToWideChar(CP_UTF8, 0, from, from_end - from, to, to_end - to);
  from_next = count == 0 ? from : from_end;
  to_next = to + count;
  return from_next == from_end ? std::codecvt_base::ok : std::codecvt_base::error;
}
