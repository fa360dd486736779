#include "opencl/processor.h"

#include <algorithm>
#include <bit>
#include <map>

#include "opencl/lowering.h"
#include "opencl/pick_queue.h"
#include "opencl/vendor_dot.h"

namespace clove::opencl {
namespace {

using steps::Column;
using steps::Role;
using steps::StepRange;
using steps::Value;

struct PlanKey {
  std::optional<StepRange> steps;  // none for sampling
  Role role;
  uint32_t columns;

  auto operator<=>(const PlanKey&) const = default;  // NOLINT(modernize-use-nullptr): a false report
};

// Each power of two of columns has its own plan.
uint32_t plan_columns(Role role, uint32_t columns) {
  constexpr uint32_t kNarrowestPrefill = 32;
  return std::bit_ceil(std::max(columns, role == Role::prefill ? kNarrowestPrefill : 1));
}

class Gpu final : public steps::Processor {
 public:
  Gpu(const steps::Model& model, const Holding& holding, const steps::Capacity& capacity, const Options& options,
      const Progress& progress)
      : model_(model),
        log_(options.log),
        device_(options.profile, options.times_steps),
        tuning_(limit_groups(options.tuning.value_or(default_tuning(options.profile)), options.profile.largest_group)),
        capacity_(capacity),
        programs_(device_, options.cache_folder, options.log),
        arena_(device_),
        weights_(device_, arena_, model, holding.runs, holding.lends, progress),
        cache_(device_, arena_, model, holding.runs, capacity_),
        workspace_(device_, arena_, model.widths.size()),
        picks_(device_),
        draws_(capacity_.sequences) {
    if (options.times_steps) stopwatch_.emplace();
    workspace_.columns.reserve(std::max(capacity_.micro_batch, steps::kWidestDecode) * sizeof(DeviceColumn));
    workspace_.history.reserve(size_t{capacity_.sequences} * capacity_.context * sizeof(steps::Token));
    workspace_.picks.reserve(steps::kWidestDecode * sizeof(steps::Token));
    reserve_samplings(workspace_, capacity_.sequences);
  }

  [[nodiscard]] const steps::StripTable& lent() const { return weights_.lent(); }
  [[nodiscard]] std::string name() const override { return device_.profile().name; }
  [[nodiscard]] uint64_t memory_in_use() const override { return device_.memory_in_use(); }

  void prepare(Role role, uint32_t columns, StepRange range, const Progress& progress) override {
    plan({range, role, plan_columns(role, columns)}, progress);
  }
  void prepare_sampling(uint32_t columns, const Progress& progress) override {
    plan({{}, Role::decode, plan_columns(Role::decode, columns)}, progress);
  }

  // A plan that cannot be had is given up: smaller groups or another side would change the bits of a reply.
  bool prepare_aside(uint32_t columns, StepRange range) override {
    const PlanKey wanted = {range, Role::decode, plan_columns(Role::decode, columns)};
    if (plans_.contains(wanted)) return true;
    if (given_up_.contains(wanted) || programs_.is_building()) return false;
    try {
      std::vector<Launch> launches = lower(wanted);
      if (const std::set<ProgramSpec> specs = programs_of(launches); !programs_.missing(specs).empty()) {
        if (!started_.insert(wanted).second) fail("its kernels did not build");
        programs_.start_building(specs);
        return false;
      }
      Plan made(std::move(launches), programs_, ignore_progress);
      if (made.misfit(device_.profile()) != nullptr) fail("a kernel is too large");
      plans_.emplace(wanted, std::move(made));
      return true;
    } catch (const Error& error) {
      log_(LogLevel::notice,
           fmt::format("{} verifies no drafts in batches of {}: {}", name(), wanted.columns, error.what()));
      given_up_.insert(wanted);
      return false;
    }
  }

  void map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page) override {
    cache_.pool(pool).map_page(sequence, index, page);
  }

  void set_sampling(uint32_t sequence, const steps::Sampling& sampling) override {
    draws_.at(sequence) = sampling.temperature > 0;
    write_sampling(workspace_, sequence, sampling, model_.vocabulary());
  }

  void send(Role role, std::span<const Column> columns) override {
    role_ = role;
    shape_ = {static_cast<uint32_t>(columns.size())};
    staged_.clear();
    for (const Column& column : columns) {
      shape_.deepest = std::max(shape_.deepest, column.position);
      shape_.consecutive &= staged_.empty() || column.follows(columns[staged_.size() - 1]);
      shape_.draws |= draws_.at(column.sequence);
      staged_.push_back({column.token, column.position, column.sequence, shape_.columns});
    }
    if (columns.size() == 1) {
      workspace_.columns.store(0, staged_.data(), sizeof(DeviceColumn));
    } else {
      workspace_.columns.write(0, staged_.data(), staged_.size() * sizeof(DeviceColumn));
    }
  }

  // The sampler has written the column.
  bool advance() override {
    ++shape_.deepest;
    return true;
  }

  void run(StepRange range) override { enqueue(range); }

  void read_value(Value value, size_t first, std::span<float> floats) override {
    plain(value).read(first * bytes_of(value), floats.data(), floats.size_bytes());
  }

  void write_value(Value value, std::span<const float> floats) override {
    plain(value).reserve(plan_columns(role_, shape_.columns) * bytes_of(value));
    plain(value).write(0, floats.data(), floats.size_bytes());
  }

  void move_value(Value value, size_t first, size_t count) override {
    plain(value).move(first * bytes_of(value), 0, count * bytes_of(value));
  }

  void read_page(size_t step, uint32_t page, std::span<uint8_t> bytes) override {
    const auto [buffer, offset] = pool_at(step).place_of(step, page);
    buffer->read(offset, bytes.data(), bytes.size());
  }

  void write_page(size_t step, uint32_t page, Bytes bytes) override {
    const auto [buffer, offset] = pool_at(step).place_of(step, page);
    buffer->write(offset, bytes.data(), bytes.size());
  }

  void sample() override {
    enqueue({});
    picks_.push(workspace_.picks, shape_.columns);
  }

  std::span<const steps::Token> take_picks() override { return picks_.pop(); }
  void flush() override { device_.flush(); }

  void finish() override {
    device_.finish();
    picks_.clear();
  }

  std::vector<steps::StepTime> take_step_times() override {
    return stopwatch_ ? stopwatch_->take() : std::vector<steps::StepTime>();
  }

 private:
  Region& plain(Value value) { return workspace_.values[value].plain; }
  [[nodiscard]] size_t bytes_of(Value value) const { return column_bytes(model_.widths[value]); }
  [[nodiscard]] const PagePool& pool_at(size_t step) const {
    return cache_.pool_of(std::get<steps::Attention>(model_.steps[step].operation));
  }

  std::vector<Launch> lower(const PlanKey& wanted) {
    Lowering lowering({model_, capacity_, device_, tuning_, weights_, cache_, workspace_}, wanted.role, wanted.columns);
    if (wanted.steps) {
      lowering.add_steps(wanted.steps->first, wanted.steps->end);
    } else {
      lowering.add_sampling();
    }
    arena_.settle();
    return lowering.take();
  }

  // A built kernel may allow smaller groups than its device does. Then all plans start again with smaller ones, so
  // that batches of every width still add in one order.
  Plan& plan(const PlanKey& wanted, const Progress& progress) {
    while (!plans_.contains(wanted)) {
      Plan made(lower(wanted), programs_, progress);
      const Launch* misfit = made.misfit(device_.profile());
      if (misfit == nullptr) return plans_.emplace(wanted, std::move(made)).first->second;
      if (tuning_.largest_group <= kSmallestGroup) {
        throw steps::Unbuildable(misfit->step, fmt::format("{} cannot run the kernel {} in groups of any size", name(),
                                                           misfit->program.kernel));
      }
      tuning_ = limit_groups(tuning_, tuning_.largest_group / 2);
      log_(LogLevel::detail, fmt::format("a kernel was too large: using groups of {} at most", tuning_.largest_group));
      plans_.clear();
    }
    return plans_.at(wanted);
  }

  void enqueue(std::optional<StepRange> range) {
    plan({range, role_, plan_columns(role_, shape_.columns)}, ignore_progress)
        .enqueue(device_, shape_, role_ == Role::decode ? tuning_.decode_flush : tuning_.prefill_flush,
                 stopwatch_ ? &*stopwatch_ : nullptr);
  }

  const steps::Model& model_;
  Log log_;
  Device device_;
  Tuning tuning_;
  steps::Capacity capacity_;
  Programs programs_;
  Arena arena_;
  Weights weights_;
  KvCache cache_;
  Workspace workspace_;
  PickQueue picks_;
  std::map<PlanKey, Plan> plans_;
  std::set<PlanKey> started_;  // in the background
  std::set<PlanKey> given_up_;
  std::optional<Stopwatch> stopwatch_;
  std::vector<bool> draws_;  // for each sequence
  std::vector<DeviceColumn> staged_;
  Role role_ = Role::decode;
  BatchShape shape_;
};

}  // namespace

Opened open(const steps::Model& model, const Holding& holding, const steps::Capacity& capacity, const Options& options,
            const Progress& progress) {
  Options tried = options;
  tried.profile.capabilities.dot = working_dot(options);
  auto gpu = std::make_unique<Gpu>(model, holding, capacity, tried, progress);
  steps::StripTable lent = gpu->lent();
  return {std::move(gpu), std::move(lent)};
}

}  // namespace clove::opencl
