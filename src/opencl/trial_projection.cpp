#include <algorithm>
#include <cmath>
#include <numeric>

#include "opencl/trial.h"

namespace clove::opencl {
namespace {

using steps::Fan;
using steps::Projection;
using Vector = Trial::Vector;
using Values = std::vector<Vector>;  // of one column, for each of the model's
using Rows = std::vector<uint32_t>;

constexpr uint32_t kRandomRows = 64;
constexpr uint32_t kProbes = 8;

// The ends of each kind of segment, since each kind may have a program of its own, and some rows anywhere.
Rows sample_rows(const Projection& step, const Pieces& pieces, Noise& noise) {
  std::set<uint32_t> rows = {0, step.rows() - 1};
  std::set<std::tuple<gguf::Format, uint32_t, size_t>> kinds;
  for (const Piece& piece : pieces) {
    for (const Segment& segment : piece.segments) {
      if (!kinds.emplace(segment.format, segment.tiles, piece.segments.size()).second) continue;
      rows.insert(steps::kStripRows * segment.first_tile);
      rows.insert(std::min(steps::kStripRows * (segment.first_tile + segment.tiles), step.rows()) - 1);
    }
  }
  for (uint32_t i = 0; i < kRandomRows; ++i) rows.insert(noise.below(step.rows()));
  return {rows.begin(), rows.end()};
}

// Of the bare products. Biases and the stream get this size, so that they hide no error.
double product_size(const Projection& step, Noise& noise) {
  const steps::Matrix first = step.parts.front().weights.expert(0);
  Rows rows(std::min(first.rows, 8U));
  std::iota(rows.begin(), rows.end(), 0);
  const Vector products =
      steps::reference::project({.norm = step.norm, .parts = {{first}}}, {noise.vector(first.row_length)}, rows);
  const double size = std::sqrt(std::inner_product(products.begin(), products.end(), products.begin(), 0.0) /
                                static_cast<double>(rows.size()));
  return std::isfinite(size) ? size : 1;
}

std::optional<size_t> fan_out_before(const steps::Model& model, size_t index) {
  const auto& step = std::get<Projection>(model.steps[index].operation);
  while (step.fans(Fan::in) && index-- > 0) {
    const auto* earlier = std::get_if<Projection>(&model.steps[index].operation);
    if (earlier != nullptr && earlier->fans(Fan::out) && earlier->routing->scores == step.routing->scores) return index;
  }
  return {};
}

class ProjectionTrial {
 public:
  explicit ProjectionTrial(const Subject& subject)
      : subject_(subject),
        model_(subject.resident.model),
        step_(std::get<Projection>(model_.steps[subject.step].operation)),
        size_(product_size(step_, noise_)) {
    for (steps::Linear& part : step_.parts) part.bias = noise_.floats(part.bias.size(), size_ / 2);
  }

  Verdict judge() {
    const Readout readout = run();
    Rows rows = sample_rows(step_, *subject_.resident.weights.of(subject_.step).pieces, noise_);
    // Weights that are not finite are no fault of the kernels, and spoil a whole block.
    if (const std::optional<uint32_t> index = find_not_finite(readout)) {
      const uint32_t first = *index % step_.rows() / steps::kStripRows * steps::kStripRows;
      for (uint32_t row = first; row < std::min(first + steps::kStripRows, step_.rows()); ++row) rows.push_back(row);
    }
    const Variant& variant = subject_.variants.of(subject_.step, subject_.role);
    const bool rounds =
        subject_.is_supplied() || (subject_.role == steps::Role::prefill && variant.profile.capabilities.matrix_units);
    const double tolerance = rounds ? kRoundedTolerance : kExactTolerance;
    Verdict verdict = compare(readout, samples(rows, 0), tolerance);
    // Rounding grows with a row's weights, which in real models can be far larger than their neighbours'.
    if (!verdict.fault.empty()) verdict = compare(readout, samples(rows, kProbes), tolerance);
    for (const steps::Linear& part : step_.parts) model_.release(part.weights.data);
    return verdict;
  }

 private:
  [[nodiscard]] std::span<const float> gains() const {
    return step_.norm ? step_.norm->gains : std::span<const float>();
  }

  // Gives each distinct column this value, and returns them.
  std::vector<Vector> draw(steps::Value value, double deviation) {
    std::vector<Vector> drawn = noise_.vectors(inputs_.size(), model_.widths[value], deviation);
    for (size_t i = 0; i < drawn.size(); ++i) {
      if (value == step_.input) make_exact(drawn[i], gains());
      inputs_[i][value] = drawn[i];
    }
    return drawn;
  }

  Readout run() {
    const std::optional<size_t> fan_out = fan_out_before(model_, subject_.step);
    Trial trial(subject_, model_, fan_out);
    columns_ = trial.columns();
    inputs_.resize(std::min(columns_, kDistinctInputs), Values(model_.widths.size()));
    const std::vector<steps::Column> batch = columns_from(0, columns_);
    const auto write = [&](steps::Value value, double deviation) {
      trial.write_plain(value, draw(value, deviation), columns_);
    };

    if (fan_out) {
      const auto& earlier = std::get<Projection>(model_.steps[*fan_out].operation);
      trial.write_plain(earlier.input, {{Vector(model_.widths[earlier.input])}}, columns_);
      if (const std::optional<Encoding> encoding = subject_.launches_of(*fan_out).front().input)
        reserve_encoded(trial, earlier.input, *encoding);
    }
    if (step_.routing) write(step_.routing->scores, 1);
    if (fan_out) {
      Plan routes = trial.plan_of(*fan_out);
      trial.run(routes, batch);
    }
    const std::optional<Encoding> encoding = subject_.launches_of(subject_.step).front().input;
    Plan plan = trial.plan_of(subject_.step);
    trial.spoil_output();
    if (step_.second) write(step_.second->value, 1);
    if (step_.adds_to_output && step_.output != step_.input) write(step_.output, size_ / 2);
    const std::vector<Vector> inputs = draw(step_.input, 1);
    if (!encoding || subject_.resident.model.steps[subject_.step].reads_plain(step_.input))
      trial.write_plain(step_.input, inputs, columns_);
    if (encoding) {
      const std::vector<uint8_t> bytes = encode_columns(*encoding, inputs, gains(), columns_);
      reserve_encoded(trial, step_.input, *encoding).write(0, bytes.data(), bytes.size());
    }
    trial.run(plan, batch);
    return trial.read_output();
  }

  Region& reserve_encoded(Trial& trial, steps::Value value, const Encoding& encoding) const {
    Region& region = trial.twin().workspace.values[value].encoded;
    region.reserve(encoded_bytes(encoding, model_.widths[value], trial.room()));
    return region;
  }

  // The root mean square of each row's results on so many other inputs.
  Vector sizes(Values values, const Rows& rows, size_t results, uint32_t probes) {
    Vector sizes(results);
    for (uint32_t probe = 0; probe < probes; ++probe) {
      values[step_.input] = noise_.vector(model_.widths[step_.input]);
      const Vector result = steps::reference::project(step_, values, rows);
      for (size_t i = 0; i < results; ++i) sizes[i] = std::hypot(sizes[i], result[i] / std::sqrt(probes));
    }
    return sizes;
  }

  std::vector<Sample> samples(const Rows& rows, uint32_t probes) {
    std::vector<Sample> all;
    for (uint32_t input = 0; input < inputs_.size(); ++input) {
      const Vector result = steps::reference::project(step_, inputs_[input], rows);
      const Vector own_sizes = sizes(inputs_[input], rows, result.size(), probes);
      for (size_t i = 0; i < result.size(); ++i) {
        const auto index = static_cast<uint32_t>(i / rows.size() * step_.rows() + rows[i % rows.size()]);
        const double expected = result[i] + (step_.adds_to_output ? inputs_[input][step_.output][index] : 0);
        for (uint32_t column = input; column < columns_; column += inputs_.size())
          all.push_back({column, index, expected, own_sizes[i]});
      }
    }
    return all;
  }

  const Subject& subject_;
  Noise noise_;
  steps::Model model_;
  Projection& step_;
  double size_;
  uint32_t columns_ = 0;
  std::vector<Values> inputs_;
};

}  // namespace

Verdict try_step(const Subject& subject, const Projection& /*step*/) { return ProjectionTrial(subject).judge(); }

}  // namespace clove::opencl
