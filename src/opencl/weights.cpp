#include "opencl/weights.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <set>
#include <thread>

#include "base/parallel.h"
#include "opencl/pinned.h"
#include "steps/cache_layout.h"

namespace clove::opencl {
namespace {

using steps::Matrix;

constexpr size_t kMostPackers = 12;

// A matrix, and the tile that its first strip belongs to.
struct Part {
  const Matrix* matrix;
  uint32_t first_tile;

  [[nodiscard]] uint32_t end_tile() const { return first_tile + steps::strip_count(*matrix); }
};

}  // namespace

// What is to be put on the device, gathered first so that a model that cannot fit is refused at once.
struct Shipment {
  struct Upload {
    steps::Strips strips;
    Buffer* buffer;
    size_t offset;
  };

  std::vector<std::pair<Buffer*, size_t>> buffers;
  std::vector<Upload> uploads;
  std::vector<std::pair<const Region*, std::vector<std::byte>>> vectors;
  uint64_t bytes = 0;

  template <typename T>
  void add_vector(Region& region, const std::vector<T>& items) {
    const std::span<const std::byte> content = std::as_bytes(std::span(items));
    region.reserve(content.size());
    if (!content.empty()) vectors.emplace_back(&region, std::vector(content.begin(), content.end()));
  }
};

namespace {

std::vector<Part> parts_of(const steps::Step& step) {
  std::vector<Part> parts;
  if (const auto* embedding = std::get_if<steps::Embedding>(&step.operation)) parts.push_back({&embedding->table, 0});
  if (const auto* projection = std::get_if<steps::Projection>(&step.operation)) {
    for (const steps::Linear& linear : projection->parts) {
      const bool follows = !parts.empty() && projection->combine == steps::Combine::concatenate;
      parts.push_back({&linear.weights, follows ? parts.back().end_tile() : 0});
    }
  }
  return parts;
}

// As many tiles from `first` as fit in `limit` bytes, and one at least.
uint32_t tiles_that_fit(const std::vector<Part>& parts, uint32_t first, size_t limit) {
  size_t bytes = 0;
  uint32_t tile = first;
  for (; tile < parts.back().end_tile(); ++tile) {
    for (const Part& part : parts) {
      if (tile >= part.first_tile && tile < part.end_tile()) bytes += strip_bytes(*part.matrix) * part.matrix->experts;
    }
    if (bytes > limit) break;
  }
  return std::max(tile - first, 1U);
}

void fill_piece(const std::vector<Part>& parts, Piece& piece, Shipment& shipment) {
  size_t size = 0;
  for (const Part& part : parts) {
    const uint32_t first = std::max(piece.first_tile, part.first_tile);
    const uint32_t end = std::min(piece.first_tile + piece.tiles, part.end_tile());
    if (first >= end) continue;
    Segment* last = piece.segments.empty() ? nullptr : &piece.segments.back();
    if (last != nullptr && last->format == part.matrix->format && last->first_tile + last->tiles == first) {
      last->tiles += end - first;
    } else {
      piece.segments.push_back({part.matrix->format, first, end - first, size});
    }
    for (const steps::Strips& strips :
         steps::cut_into_strips(*part.matrix, first - part.first_tile, end - part.first_tile)) {
      shipment.uploads.push_back({strips, &piece.buffer, size});
      size += strips.bytes();
    }
  }
  shipment.buffers.emplace_back(&piece.buffer, size);
  piece.bytes = size;
  shipment.bytes += size;
}

void split_into_pieces(Device& device, const std::vector<Part>& parts, Pieces& pieces, Shipment& shipment) {
  for (uint32_t tile = 0; tile < parts.back().end_tile(); tile += pieces.back().tiles) {
    Piece& piece = pieces.emplace_back(device, tile);
    piece.tiles = tiles_that_fit(parts, tile, device.profile().largest_buffer);
    fill_piece(parts, piece, shipment);
  }
}

// Each thread packs into a slot of its own, from where the device takes it.
void send(const Device& device, const std::vector<Shipment::Upload>& uploads, const steps::Model& model,
          const Progress& progress) {
  size_t slot_bytes = 0;
  for (const Shipment::Upload& upload : uploads) slot_bytes = std::max(slot_bytes, upload.strips.bytes());
  const size_t packers = std::min(
      {kMostPackers, uploads.size(), size_t{std::max(std::thread::hardware_concurrency(), 1U)},
       std::max<size_t>(std::min(device.profile().largest_buffer, device.profile().ordinary_buffer) / slot_bytes, 1)});
  const Pinned slots(device, packers * slot_bytes);
  std::vector<std::mutex> in_use(packers);
  parallel_for(
      uploads.size(), packers,
      [&](size_t i) {
        size_t slot = i % packers;
        while (!in_use[slot].try_lock()) slot = (slot + 1) % packers;
        const std::scoped_lock lock(std::adopt_lock, in_use[slot]);
        uint8_t* packed = static_cast<uint8_t*>(slots.data()) + slot * slot_bytes;
        uploads[i].strips.pack(model, packed);
        uploads[i].buffer->write(uploads[i].offset, packed, uploads[i].strips.bytes());
      },
      progress);
}

void append_padded(std::vector<float>& all, std::span<const float> values, size_t count) {
  const size_t end = all.size() + round_up(count, steps::kStripRows);
  all.append_range(values);
  all.resize(end);
}

void add_vectors(const steps::Embedding& /*step*/, const StepWeights& /*weights*/, Shipment& /*shipment*/) {}

void add_vectors(const steps::Projection& step, const StepWeights& weights, Shipment& shipment) {
  std::vector<float> gains;
  if (step.norm) append_padded(gains, step.norm->gains, step.norm->gains.size());
  shipment.add_vector(weights.gains, gains);
  if (step.routing) shipment.add_vector(weights.scales, step.routing->scales);
  if (std::ranges::all_of(step.parts, [](const steps::Linear& part) { return part.bias.empty(); })) return;
  std::vector<float> bias;
  for (size_t expert = 0; expert < step.parts.front().weights.experts; ++expert) {
    for (const steps::Linear& part : step.parts) {
      const size_t count = part.bias.size() / part.weights.experts;
      append_padded(bias, std::span(part.bias).subspan(expert * count, count), part.weights.rows);
    }
  }
  shipment.add_vector(weights.bias, bias);
}

void add_vectors(const steps::Residual& step, const StepWeights& weights, Shipment& shipment) {
  std::vector<float> gains;
  append_padded(gains, step.norm.gains, step.norm.gains.size());
  for (const steps::Residual::Term& term : step.terms) {
    if (term.norm) append_padded(gains, term.norm->gains, term.norm->gains.size());
  }
  shipment.add_vector(weights.gains, gains);
}

void add_vectors(const steps::Attention& step, const StepWeights& weights, Shipment& shipment) {
  shipment.add_vector(weights.turns, steps::turns_of(step.rope));
  std::vector<float> sinks = step.sinks;
  for (float& sink : sinks) sink *= std::numbers::log2e_v<float>;
  shipment.add_vector(weights.bias, sinks);
  if (!step.norms) return;
  std::vector<float> gains = step.norms->query_gains;
  gains.append_range(step.norms->key_gains);
  shipment.add_vector(weights.gains, gains);
}

}  // namespace

Weights::Weights(Device& device, Arena& arena, const steps::Model& model, const std::vector<bool>& runs)
    : device_(device), model_(model), shipment_(std::make_unique<Shipment>()) {
  for (const steps::Step& step : model.steps) {
    StepWeights& weights = steps_.emplace_back(arena);
    if (!runs[steps_.size() - 1]) continue;
    std::visit([&](const auto& operation) { add_vectors(operation, weights, *shipment_); }, step.operation);
    const std::vector<Part> parts = parts_of(step);
    if (parts.empty()) continue;
    std::vector<const uint8_t*> addresses(parts.size());
    std::ranges::transform(parts, addresses.begin(), [](const Part& part) { return part.matrix->data.data(); });
    const auto [entry, is_new] = packed_.try_emplace(addresses);
    if (is_new) split_into_pieces(device, parts, entry->second, *shipment_);
    weights.pieces = &entry->second;
  }
  device.require_memory(shipment_->bytes, "the weights");
}

Weights::Weights(const Weights& lender, Arena& arena, const steps::Model& model, const std::vector<bool>& runs)
    : device_(lender.device_), model_(model), shipment_(std::make_unique<Shipment>()) {
  for (size_t index = 0; index < model.steps.size(); ++index) {
    StepWeights& weights = steps_.emplace_back(arena);
    weights.pieces = lender.of(index).pieces;
    if (runs[index])
      std::visit([&](const auto& operation) { add_vectors(operation, weights, *shipment_); },
                 model.steps[index].operation);
  }
}

Weights::~Weights() = default;

void Weights::upload(const std::vector<bool>& lends, const Progress& progress) {
  const std::unique_ptr<Shipment> shipment = std::move(shipment_);
  std::set<const Buffer*> shared;
  for (size_t index = 0; index < lends.size(); ++index) {
    if (!lends[index] || !device_.profile().shares_host_memory || of(index).pieces == nullptr) continue;
    for (const Piece& piece : *of(index).pieces) shared.insert(&piece.buffer);
  }
  for (const auto& [region, content] : shipment->vectors) region->write(0, content.data(), content.size());
  for (const auto& [buffer, size] : shipment->buffers) buffer->allocate(size, shared.contains(buffer));
  if (!shipment->uploads.empty()) send(device_, shipment->uploads, model_, progress);
  for (const Shipment::Upload& upload : shipment->uploads) {
    if (shared.contains(upload.buffer))
      steps::note_strips(lent_, upload.strips, upload.buffer->share() + upload.offset);
  }
}

}  // namespace clove::opencl
