#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/pair_merger.h"
#include "text/token.h"

namespace clove::text {

using WordSink = std::function<void(std::string_view word)>;

// What holds where a file leaves a key out.
struct SchemeDefaults {
  bool add_bos = false;
  bool force_bos = false;  // holds even where the file says no
  std::optional<Token> bos;
  std::optional<Token> eos;
};

// One way to turn plain text, free of markers, into tokens: normalize it, split it into words, and encode each word.
class Scheme {
 public:
  virtual ~Scheme() = default;

  [[nodiscard]] virtual SchemeDefaults defaults() const = 0;

  // `text` is any bytes.
  [[nodiscard]] virtual std::string normalize(std::string_view text) const = 0;

  // The words are views that cover `normalized`, in order. A word's tokens do not depend on its neighbours.
  virtual void split(std::string_view normalized, const WordSink& sink) const = 0;

  virtual void encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const = 0;

  // Appends the bytes that a normal token of this spelling stands for.
  virtual void decode(std::string_view spelling, std::string& bytes) const = 0;
};

}  // namespace clove::text
