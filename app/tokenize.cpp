#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/files.h"
#include "commands.h"
#include "gguf/file.h"
#include "model_source.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace clove::app {
namespace {

// `bytes` on one line: control characters and parts of characters become escapes.
std::string escaped(std::string_view bytes) {
  std::string line;
  while (!bytes.empty()) {
    const auto [state, length] = text::first_character(bytes);
    const auto first = static_cast<uint8_t>(bytes.front());
    const bool prints = state == text::Utf8Character::State::whole && first >= ' ' && first != 0x7F;
    if (prints) {
      line += first == '\\' ? "\\\\" : bytes.substr(0, length);
    } else {
      line += first == '\n' ? "\\n" : fmt::format("\\x{:02X}", first);
    }
    bytes.remove_prefix(prints ? length : 1);
  }
  return line;
}

class Tokenize : public Command {
 public:
  void declare(Flags& flags) override {
    model_.declare(flags);
    flags.add("-f,--file", file_, "Take the text from this file, byte for byte");
    flags.add("-p,--prompt", prompt_, "The text");
    flags.toggle("--stdin", from_stdin_, "Take the text from standard input");
    flags.toggle("--ids", ids_only_, "Print only the ids, as [1, 2, 3]");
    flags.toggle("--no-bos", no_bos_, "Add no BOS token, even if the model wants one");
    flags.toggle("--no-parse-special", no_parse_special_, "Read control markers as plain text");
    flags.ignore("--no-escape,--log-disable", 0, 0);
  }

  void run() override {
    const std::string input = read_input();
    const gguf::File file(model_.resolve());
    const text::Tokenizer tokenizer(file.metadata());
    // Like llama-tokenize, it adds an EOS only together with a BOS.
    const std::vector tokens =
        tokenizer.encode(input, {.add_special = tokenizer.bos() && !no_bos_, .parse_special = !no_parse_special_});
    if (ids_only_) return fmt::print("[{}]\n", fmt::join(tokens, ", "));
    for (const text::Token token : tokens) {
      const std::string_view piece = tokenizer.piece(token);
      fmt::print("{:6} -> '{}'\n", token, escaped(piece.empty() ? tokenizer.spelling(token) : piece));
    }
  }

 private:
  [[nodiscard]] std::string read_input() const {
    if ((file_.empty() ? 0 : 1) + (prompt_.empty() ? 0 : 1) + (from_stdin_ ? 1 : 0) != 1) {
      throw UsageError("tokenize needs exactly one text: give -f FILE, -p TEXT or --stdin");
    }
    return prompt_.empty() ? read_file(from_stdin_ ? "/dev/stdin" : file_) : prompt_;
  }

  ModelSource model_;
  std::string file_;
  std::string prompt_;
  bool from_stdin_ = false;
  bool ids_only_ = false;
  bool no_bos_ = false;
  bool no_parse_special_ = false;
};

}  // namespace

std::unique_ptr<Command> make_tokenize_command() { return std::make_unique<Tokenize>(); }

}  // namespace clove::app
