// Reads SentencePiece's tokenizer.model: a ModelProto of sentencepiece_model.proto.
#include <algorithm>
#include <bit>
#include <cmath>

#include "convert/vocabulary.h"
#include "gguf/cursor.h"
#include "gguf/failed_download.h"

namespace clove::convert {
namespace {

using gguf::Cursor;

// The numbers of the fields of ModelProto, of its SentencePiece, of its TrainerSpec and of its NormalizerSpec.
constexpr uint64_t kPiece = 1;
constexpr uint64_t kTrainerSpec = 2;
constexpr uint64_t kNormalizerSpec = 3;

constexpr uint64_t kText = 1;
constexpr uint64_t kScore = 2;
constexpr uint64_t kType = 3;

constexpr uint64_t kModelType = 3;
constexpr uint64_t kWhitespaceAsSuffix = 24;

constexpr uint64_t kCharacterMap = 2;
constexpr uint64_t kAddDummyPrefix = 3;
constexpr uint64_t kRemoveExtraWhitespace = 4;

enum class WireType { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };
constexpr uint64_t kBpeModel = 2;

struct Field {
  uint64_t number = 0;
  uint64_t value = 0;
  Bytes bytes;  // of a string or a nested message
};

uint64_t read_varint(Cursor& cursor) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = cursor.read<uint8_t>();
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  cursor.corrupt("it is not a SentencePiece model");
}

Field read_field(Cursor& cursor) {
  const uint64_t tag = read_varint(cursor);
  Field field{.number = tag >> 3};
  switch (static_cast<WireType>(tag & 7)) {
    case WireType::varint: field.value = read_varint(cursor); break;
    case WireType::fixed64: field.value = cursor.read<uint64_t>(); break;
    case WireType::delimited: field.bytes = cursor.take(read_varint(cursor)); break;
    case WireType::fixed32: field.value = cursor.read<uint32_t>(); break;
    default: cursor.corrupt("it is not a SentencePiece model");
  }
  return field;
}

// A protocol buffer message. Errors call its file `name`.
class Message {
 public:
  Message(Bytes bytes, std::string name) : bytes_(bytes), name_(std::move(name)) {}

  template <typename Visit>
  void for_each(uint64_t number, Visit visit) const {
    for (Cursor cursor(bytes_, name_); cursor.position() < bytes_.size();) {
      if (const Field field = read_field(cursor); field.number == number) visit(field);
    }
  }

  // The last of that number, as the format prescribes.
  [[nodiscard]] Field field(uint64_t number, uint64_t fallback = 0) const {
    Field last{.value = fallback};
    for_each(number, [&](const Field& found) { last = found; });
    return last;
  }

  [[nodiscard]] Message nested(const Field& outer) const { return {outer.bytes, name_}; }

 private:
  Bytes bytes_;
  std::string name_;
};

Token read_piece(const Message& piece) {
  const uint64_t type = piece.field(kType, 1).value;
  const auto score = std::bit_cast<float>(static_cast<uint32_t>(piece.field(kScore).value));
  if (type < 1 || type > static_cast<uint64_t>(TokenKind::byte) || std::isnan(score)) {
    refuse_tokenizer("a piece of unknown type or score");
  }
  Token token{std::string(as_text(piece.field(kText).bytes)), score, static_cast<TokenKind>(type)};
  // As in published GGUF files: there a user-defined token restarts the text, with a new leading space.
  if (token.type == TokenKind::user_defined) token.type = TokenKind::normal;
  return token;
}

}  // namespace

Vocabulary read_tokenizer_model(const std::filesystem::path& path, size_t size) {
  const MappedFile file(path);
  gguf::refuse_failed_download(as_text(file.bytes()), path.string());
  const Message model(file.bytes(), path.string());
  const Message trainer = model.nested(model.field(kTrainerSpec));
  const Message normalizer = model.nested(model.field(kNormalizerSpec));
  if (trainer.field(kModelType).value != kBpeModel) refuse_tokenizer("a SentencePiece model other than BPE");
  if (!normalizer.field(kCharacterMap).bytes.empty() || normalizer.field(kRemoveExtraWhitespace, 1).value != 0 ||
      trainer.field(kWhitespaceAsSuffix).value != 0) {
    refuse_tokenizer("a SentencePiece normalizer");
  }

  Vocabulary vocabulary(size);
  vocabulary.add_space_prefix = normalizer.field(kAddDummyPrefix, 1).value != 0;
  int64_t id = 0;
  model.for_each(kPiece, [&](const Field& piece) { vocabulary.at(id++) = read_piece(model.nested(piece)); });
  if (std::ranges::count(vocabulary.tokens, TokenKind::byte, &Token::type) != 256) refuse_tokenizer("no byte fallback");
  return vocabulary;
}

}  // namespace clove::convert
