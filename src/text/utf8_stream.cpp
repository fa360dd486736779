#include "text/utf8_stream.h"

#include "text/utf8.h"

namespace clove::text {

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string_view rest = pending_;
  std::string ready;
  while (!rest.empty()) {
    const Utf8Character next = first_character(rest);
    if (next.state == Utf8Character::State::cut_short) break;
    ready += next.state == Utf8Character::State::whole ? rest.substr(0, next.length) : kReplacementCharacter;
    rest.remove_prefix(next.length);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return ready;
}

std::string Utf8Stream::finish() {
  std::string ending(pending_.empty() ? "" : kReplacementCharacter);
  pending_.clear();
  return ending;
}

}  // namespace clove::text
