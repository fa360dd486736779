#pragma once

#include <string>
#include <string_view>

namespace clove::text {

// Turns the bytes of generated tokens into valid UTF-8, however they are cut.
class Utf8Stream {
 public:
  // Returns whole characters only, and holds back one that has only begun. Invalid bytes become U+FFFD.
  std::string push(std::string_view bytes);

  // U+FFFD if the stream ends inside a character. The stream can then be used anew.
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace clove::text
