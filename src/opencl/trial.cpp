#include "opencl/trial.h"

#include <algorithm>
#include <cmath>

namespace clove::opencl {
namespace {

constexpr uint32_t kRoom = 128;

// A prompt's batch ends within a group of columns, as most do.
uint32_t trial_columns(const Subject& subject) {
  if (subject.role == steps::Role::decode) return std::min(subject.columns, subject.context);
  return std::min({subject.columns - 3, 70U, subject.resident.capacity.micro_batch});
}

}  // namespace

std::span<const Launch> Subject::launches_of(size_t index) const {
  return {std::ranges::lower_bound(plan, index, {}, &Launch::step),
          std::ranges::upper_bound(plan, index, {}, &Launch::step)};
}

bool Subject::is_supplied() const {
  return std::ranges::any_of(launches_of(step),
                             [](const Launch& launch) { return launch.program.maker != Maker::clove; });
}

Trial::Trial(const Subject& subject, const steps::Model& model, std::optional<size_t> partner)
    : subject_(subject),
      columns_(trial_columns(subject)),
      twin_(subject.resident, model, steps_needed(partner)),
      lowering_(twin_, subject.variants, subject.role, subject.columns, subject.context, kRoom) {
  twin_.workspace.reserve_for(twin_.capacity);
  twin_.weights.upload({}, ignore_progress);
}

uint32_t Trial::room() const { return std::min(subject_.columns, kRoom); }

// A step multiplies in the gains of its readers. If it encodes its own input, it does so for all that share that.
std::vector<bool> Trial::steps_needed(std::optional<size_t> partner) const {
  const steps::Model& model = subject_.resident.model;
  std::vector<bool> needed(model.steps.size());
  for (const size_t step : {subject_.step, partner.value_or(subject_.step)}) {
    if (step == model.steps.size()) continue;
    needed[step] = true;
    for (const size_t reader : output_needs(subject_.resident, step, end()).encoded_for) needed[reader] = true;
    const auto* projection = std::get_if<steps::Projection>(&model.steps[step].operation);
    if (projection == nullptr || subject_.launches_of(step).front().input) continue;
    for (const size_t sharer : needs_of(model, projection->input, step, end()).encoded_for) needed[sharer] = true;
  }
  return needed;
}

Plan Trial::plan_of(size_t step) {
  const std::span<const Launch> real = subject_.launches_of(step);
  if (step == twin_.model.steps.size()) {
    lowering_.add_sampling();
  } else {
    lowering_.add_alone(step, end(), real.front().input);
  }
  std::vector<Launch> launches = lowering_.take();
  if (programs_of(launches) != programs_of(real)) throw std::logic_error("a trial has other programs than its step");
  return {std::move(launches), subject_.programs};
}

Plan Trial::plan_from(std::vector<Launch> launches) {
  subject_.programs.build(programs_of(launches), ignore_progress);
  for (const Launch& launch : launches) {
    if (const Program& program = subject_.programs.at(launch.program); !program.handle)
      throw LaunchFailure(program.failure);
  }
  return {std::move(launches), subject_.programs};
}

void Trial::write_plain(steps::Value value, std::span<const Vector> distinct, uint32_t columns) {
  const size_t stride = steps::padded_width(twin_.model.widths[value]);
  std::vector<float> floats(columns * stride);
  for (size_t column = 0; column < columns; ++column)
    std::ranges::copy(distinct[column % distinct.size()], &floats[column * stride]);
  Region& region = twin_.workspace.values[value].plain;
  region.reserve(std::max(columns, room()) * stride * sizeof(float));
  region.write(0, floats.data(), floats.size() * sizeof(float));
}

void Trial::spoil_output() {
  const steps::Value value = twin_.model.steps[subject_.step].output();
  const uint32_t width = twin_.model.widths[value];
  const Output& output = lowering_.last_output();
  if (output.values) write_plain(value, {{Vector(width, NAN)}}, columns_);
  if (!output.encoding.any()) return;
  const std::vector<uint8_t> spoiled(encoded_bytes(output.encoding, width, columns_), 0xFF);
  twin_.workspace.values[value].encoded.write(0, spoiled.data(), spoiled.size());
}

void Trial::run(Plan& plan, std::span<const steps::Column> batch, bool draws) {
  BatchShape shape = twin_.workspace.send(batch);
  shape.draws = draws;
  try {
    plan.enqueue(twin_.device, shape, 1, nullptr);
    twin_.device.finish();
  } catch (const Error& error) {
    throw LaunchFailure(error.what());
  }
}

Readout Trial::read_output() {
  const steps::Value value = twin_.model.steps[subject_.step].output();
  const ValueSpace& space = twin_.workspace.values[value];
  const Output& output = lowering_.last_output();
  Readout readout = {twin_.model.widths[value]};
  if (output.values) {
    const size_t stride = steps::padded_width(readout.width);
    std::vector<float> floats(columns_ * stride);
    space.plain.read(0, floats.data(), floats.size() * sizeof(float));
    std::vector<Reading>& form = readout.forms.emplace_back();
    for (size_t first = 0; first < floats.size(); first += stride) {
      for (const float own : std::span(floats).subspan(first, readout.width)) form.push_back({own});
    }
  }
  if (output.encoding.any()) {
    std::vector<uint8_t> bytes(encoded_bytes(output.encoding, readout.width, columns_));
    space.encoded.read(0, bytes.data(), bytes.size());
    decode_columns(output.encoding, bytes, output.gains, columns_, readout);
  }
  return readout;
}

// The values are floats, so that both sides start from the same.
Trial::Vector Noise::vector(size_t length, double deviation, double mean) {
  const std::vector<float> values = floats(length, deviation, mean);
  return {values.begin(), values.end()};
}

std::vector<float> Noise::floats(size_t length, double deviation, double mean) {
  std::normal_distribution<float> normal;
  std::vector<float> values(length);
  for (float& value : values) value = static_cast<float>(mean + deviation * normal(random_));
  return values;
}

std::vector<Trial::Vector> Noise::vectors(size_t count, size_t length, double deviation) {
  std::vector<Trial::Vector> all(count);
  for (Trial::Vector& one : all) one = vector(length, deviation);
  return all;
}

std::vector<steps::Column> columns_from(uint32_t position, uint32_t count) {
  std::vector<steps::Column> columns(count);
  for (steps::Column& column : columns) column.position = position++;
  return columns;
}

}  // namespace clove::opencl
