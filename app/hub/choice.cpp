#include "hub/choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/printable.h"
#include "convert/safetensors.h"
#include "gguf/split_name.h"

namespace clove::hub {
namespace {

constexpr std::array kDefaultQuants = {"q4_k_m", "q8_0", "q4_0"};
constexpr std::array kQuantPrefixes = {"q", "iq", "tq", "f", "fp", "bf", "mxfp", "nvfp"};
constexpr std::array kNotModels = {"mmproj", "imatrix."};

// A model that the repository has, or that can be made from it.
struct Offer {
  std::string stem;   // the file's name in lower case, without folder, part number and extension
  std::string quant;  // the part of that which names the quantization, or else all of it
  std::string path;
  const convert::OutputType* conversion = nullptr;
};

bool starts_word(std::string_view stem, size_t at) {
  return at == 0 || std::isalnum(static_cast<unsigned char>(stem[at - 1])) == 0;
}

// The last word such as q4_k_m or bf16.
std::string quant_in(std::string_view stem) {
  for (size_t at = stem.size(); at-- > 0;) {
    const std::string_view rest = stem.substr(at);
    const size_t digit = rest.find_first_of("0123456789");
    if (starts_word(stem, at) && digit != std::string_view::npos &&
        std::ranges::contains(kQuantPrefixes, rest.substr(0, digit))) {
      return std::string(rest.substr(0, rest.find_first_of("-.")));
    }
  }
  return std::string(stem);
}

// Best first: GGUF files before conversions, and plain names before those of variants, which are longer.
std::vector<Offer> offers_in(const Listing& listing) {
  std::vector<Offer> offers;
  for (const auto& [path, file] : listing) {
    const std::string name = lower_case(path.substr(path.rfind('/') + 1));
    const auto in_name = [&](const char* word) { return name.contains(word); };
    const std::optional split = gguf::SplitName::parse(name);
    if (!name.ends_with(".gguf") || std::ranges::any_of(kNotModels, in_name)) continue;
    const std::string stem = split ? split->stem : name.substr(0, name.rfind('.'));
    if (!split || split->number == 1) offers.push_back({stem, quant_in(stem), path});
  }
  std::ranges::stable_sort(offers, {}, [](const Offer& offer) { return offer.stem.size(); });
  if (listing.contains("config.json") &&
      (listing.contains(convert::kWeightsFile) || listing.contains(convert::kWeightsIndexFile))) {
    for (const convert::OutputType& type : convert::kOutputTypes) {
      offers.push_back({.quant = std::string(type.name), .conversion = &type});
    }
  }
  return offers;
}

// A tag is a quantization, or any other end of a file's name.
const Offer* find_offer(const std::vector<Offer>& offers, std::string_view tag) {
  if (tag == kDefaultTag) {
    for (const char* quant : kDefaultQuants) {
      if (const Offer* offer = find_offer(offers, quant)) return offer;
    }
    return offers.size() == 1 ? offers.data() : nullptr;
  }
  const auto offer = std::ranges::find_if(offers, [&](const Offer& candidate) {
    const std::string& stem = candidate.stem;
    return candidate.quant == tag || (stem.ends_with(tag) && starts_word(stem, stem.size() - tag.size()));
  });
  return offer == offers.end() ? nullptr : &*offer;
}

[[noreturn]] void fail_unmatched(const ModelName& name, const std::vector<Offer>& offers) {
  if (offers.empty()) fail("{} has no GGUF or safetensors model: name another repository", name.repository);
  std::set<std::string> quants;
  for (const Offer& offer : offers) quants.insert(offer.quant);
  fail("{0} has no {1} model: write {0}:QUANT with one of {2}", name.repository, name.tag,
       printable(fmt::format("{}", fmt::join(quants, ", ")), 600));
}

std::vector<RemoteFile> parts_of(const std::string& path, const ModelName& name, const Listing& listing) {
  const std::optional split = gguf::SplitName::parse(path);
  if (!split) return {listing.at(path)};
  std::vector<RemoteFile> parts;
  for (int64_t number = 1; number <= split->count; ++number) {
    const auto part = listing.find(split->sibling(number));
    if (part == listing.end())
      fail("{} lacks {}: choose another quantization", name.repository, split->sibling(number));
    parts.push_back(part->second);
  }
  return parts;
}

}  // namespace

Choice choose(const ModelName& name, const Listing& listing) {
  const std::vector<Offer> offers = offers_in(listing);
  const Offer* offer = find_offer(offers, name.tag);
  if (offer == nullptr) fail_unmatched(name, offers);
  Choice choice{.conversion = offer->conversion};
  if (offer->conversion == nullptr) choice.parts = parts_of(offer->path, name, listing);
  for (const std::string& tag : {name.tag, offer->quant, std::string(kDefaultTag)}) {
    if (is_safe_path(tag) && find_offer(offers, tag) == offer) choice.tags.insert(tag);
  }
  return choice;
}

}  // namespace clove::hub
